"""Reasons why a person should look at a result before using it, after the OSCAR-IB criteria."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from octgraph.layers.borders import remove_borders
from octgraph.measure.columns import QUALITY
from octgraph.measure.maps import distance_um
from octgraph.measure.motion import find_jump
from octgraph.measure.signal import measure_signal
from octgraph.measure.thickness import Map
from octgraph.optic_disc import Disc
from octgraph.scan import Geometry, Scan
from octgraph.surfaces import Surfaces

Mask: TypeAlias = NDArray[np.bool_]


_LEAST_SIGNAL_TO_NOISE = 5
_DIM, _FADED = 0.45, 0.6
_WIDEST_VESSEL_UM = 300
_BLINK_SHARE = 0.8
_MOST_SHADOW, _MOST_CUT_OFF, _MOST_UNSEEN = 0.01, 0.02, 0.1
_EDGE_UM = 30
_DISC_MARGIN_UM, _DISC_RADIUS_UM = 300, 1200
_MEDIAN_RETINA_UM = (150, 600)
_SWOLLEN_BANDS_UM, _MOST_SWOLLEN = 250, 0.2
_SPIKE_UM, _MOST_SPIKES = 30, 0.02
_UNSURE_UM, _MOST_UNSURE = 10, 0.1


class Quality(NamedTuple):
    """A verdict on a scan and its surfaces."""

    surfaces: Surfaces
    """What may be measured: NaN where the signal is too weak to believe them."""
    measurements: dict[str, float]
    reasons: list[str]


def assess(scan: Scan, surfaces: Surfaces, disc: Disc | None = None) -> Quality:
    """Look for weak signal, blinks, shadows, a cut-off retina, motion and doubtful surfaces."""
    geometry = scan.geometry
    volume, first_row, last_row = remove_borders(scan.volume)
    ends = surfaces.heights[[0, -1]].to(volume.device, torch.float32)
    signal = measure_signal(volume, geometry, ends[0], ends[1], first_row)
    ilm, bm = surfaces["ilm"], surfaces["bm"]
    judged = ~_near_disc(scan, disc)
    retina_um = np.where(judged, bm - ilm, np.nan) * np.float32(geometry.spacing_z_um)

    unseen = judged & np.isnan(retina_um)
    dim = judged & _wide(unseen | (signal.strength < _DIM), geometry) & ~unseen
    edge = _EDGE_UM / geometry.spacing_z_um
    at_edge = {
        "top": ilm < first_row.numpy(force=True) + edge,
        "bottom": bm > last_row.numpy(force=True) - edge,
    }
    cut_off = {side: _touching(unseen, near) for side, near in at_edge.items()}
    to_noise = _median(signal.to_noise[judged])
    # A B-scan that is merely displayed darker, noise and all, can still be measured.
    spoiled = dim & ~(signal.to_noise > _FADED * to_noise)
    for side, cut in cut_off.items():
        if _share(cut, judged) > _MOST_CUT_OFF:  # Surfaces cling to the edge that they leave by.
            spoiled |= judged & _touching(at_edge[side], cut)
    reasons = [*_losses(judged, unseen, dim, cut_off)]
    if to_noise < _LEAST_SIGNAL_TO_NOISE:
        reasons.insert(0, f"The signal is weak: only {to_noise:.1f} times the noise.")
    retina_um[spoiled] = np.nan
    reasons += _doubts(retina_um, surfaces, geometry)

    is_spoiled = torch.from_numpy(spoiled).to(surfaces.heights.device)
    return Quality(
        replace(surfaces, heights=surfaces.heights.masked_fill(is_spoiled, math.nan)),
        dict(zip(QUALITY, (to_noise, 1 - _share(unseen | spoiled, judged)), strict=True)),
        reasons,
    )


def _losses(judged: Mask, unseen: Mask, dim: Mask, cut_off: dict[str, Mask]) -> Iterator[str]:
    """Where the retina is missing, each A-scan under its likeliest cause."""
    lost = unseen | dim
    for side, cut in cut_off.items():
        if (share := _share(cut, judged)) > _MOST_CUT_OFF:
            yield f"The {side} of the image cuts the retina off in {_percent(share)}."
            lost = lost & ~cut
    is_blink = lost.sum(1) > _BLINK_SHARE * judged.sum(1)
    if count := is_blink.sum():
        yield f"{count} of {len(lost)} B-scans {'is' if count == 1 else 'are'} dark, as in a blink."
    lost = lost & ~is_blink[:, None]
    # The margins of a tracked scan are often empty, so only a large loss there counts.
    holes = lost & ~_touching(lost, np.isin(np.indices(lost.shape)[1], (0, lost.shape[1] - 1)))
    if (share := _share(lost, judged)) > _MOST_UNSEEN:
        yield f"The retina is dark or cannot be seen in {_percent(share)}."
    elif (share := _share(holes | (lost & dim), judged)) > _MOST_SHADOW:
        yield f"A shadow darkens {_percent(share)}."


def _doubts(retina_um: Map, surfaces: Surfaces, geometry: Geometry) -> Iterator[str]:
    """What is suspicious about the surfaces that were found."""
    seen = np.isfinite(retina_um)
    median = _median(retina_um)
    if seen.any() and not _MEDIAN_RETINA_UM[0] < median < _MEDIAN_RETINA_UM[1]:
        yield (
            f"The retina's median thickness, {median:.0f} µm, is very unusual. "
            "Check the surfaces and spacing_z_um."
        )
    swollen = (surfaces["bm"] - surfaces["mz_ez"]) * geometry.spacing_z_um > _SWOLLEN_BANDS_UM
    if (share := _share(swollen, seen)) > _MOST_SWOLLEN:
        yield (
            f"From mz_ez to bm is over {_SWOLLEN_BANDS_UM} µm in {_percent(share)}: "
            "a large detachment, or wrong surfaces."
        )
    if geometry.bscan_step_um and len(retina_um) > 2:
        if jump := find_jump(retina_um, geometry.bscan_step_um, geometry.spacing_x_um):
            yield (
                f"The eye moved about {jump.shift_um / 1000:.1f} mm sideways "
                f"near B-scan {jump.y + 1}."
            )
        around = retina_um[:-2], retina_um[2:]
        usual = retina_um[1:-1].clip(np.minimum(*around), np.maximum(*around))
        if (share := _share(abs(retina_um[1:-1] - usual) > _SPIKE_UM, seen[1:-1])) > _MOST_SPIKES:
            yield f"The surfaces jump from one B-scan to the next in {_percent(share)}."
    if surfaces.uncertainty_um is not None:
        unsure = surfaces.uncertainty_um.nanmean(0).numpy(force=True) > _UNSURE_UM
        if (share := _share(unsure, seen)) > _MOST_UNSURE:
            yield f"The model is unsure of the surfaces in {_percent(share)}."


def _near_disc(scan: Scan, disc: Disc | None) -> Mask:
    """The A-scans in and beside the disc, where a retina is not to be expected."""
    geometry, shape = scan.geometry, scan.volume.shape[::2]
    spacing_um = (geometry.bscan_step_um or 1e6, geometry.spacing_x_um)
    if disc is not None and disc.disc.any():
        outside = ~disc.disc.numpy(force=True)
        return np.asarray(ndimage.distance_transform_edt(outside, spacing_um) < _DISC_MARGIN_UM)
    if geometry.region != "disc" or geometry.pattern == "circle":
        return np.zeros(shape, bool)
    steps_um = np.array([geometry.bscan_step_um or 0, geometry.spacing_x_um])
    middle = np.subtract(shape, 1) / 2 * steps_um
    return distance_um(shape, middle.tolist(), steps_um.tolist()) < _DISC_RADIUS_UM


def _wide(mask: Mask, geometry: Geometry) -> Mask:
    """The runs along x that are wider than a vessel's shadow."""
    width = max(1, round(_WIDEST_VESSEL_UM / geometry.spacing_x_um))
    return np.asarray(ndimage.binary_opening(mask, np.ones((1, width))))


def _touching(mask: Mask, seeds: Mask) -> Mask:
    """The connected parts of `mask` that hold or adjoin a seed."""
    return np.asarray(ndimage.binary_propagation(ndimage.binary_dilation(seeds) & mask, mask=mask))


def _median(values: Map) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if known.size else math.nan


def _share(mask: Mask, among: Mask) -> float:
    return float((mask & among).sum() / max(among.sum(), 1))


def _percent(share: float) -> str:
    return f"{100 * share:.0f} % of the A-scans"
