"""A layer model and a disc model, run together on a scan that may show the disc."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from octgraph.disc.head import find_nerve_head, is_cube
from octgraph.disc.ilm import follow_cup, where_seen
from octgraph.disc.margin import disc_within, fill_opening, open_layers
from octgraph.disc.opening import find_opening, find_radial_opening
from octgraph.disc.region import shows_disc
from octgraph.layers.recipe import prepare
from octgraph.measure.opening import bscan_angles
from octgraph.models.bmo import BmoModel
from octgraph.models.disc import DiscModel
from octgraph.optic_disc import CUP_PLANE_UM, Disc
from octgraph.scan import Scan
from octgraph.surfaces import Heights, Surfaces

_LEAST_SEEN = 0.3


def with_region(scan: Scan) -> Scan:
    """The scan, marked as one of the disc if nobody gave its region and the image says so."""
    geometry = scan.geometry
    if geometry.region is not None:
        return scan
    if geometry.pattern == "circle":
        source = "protocol"
    elif (is_cube(scan) or _is_star(scan)) and shows_disc(scan):
        source = "image"
    else:
        return scan
    sources = {**geometry.sources, "region": source}
    return replace(scan, geometry=replace(geometry, region="disc", sources=sources))


def find_disc(scan: Scan, model: DiscModel) -> tuple[Disc, Heights] | None:
    """The disc with its opening, and the ILM, if the scan is one in which they can be found."""
    if scan.geometry.region != "disc":
        return None
    if is_cube(scan):
        head = find_nerve_head(scan, solver=model.solver)
        disc, ilm = model.outline(head), where_seen(head.ilm, head.retina)
        if disc.opening is None:
            opening = find_opening(head)
            disc = replace(disc, opening=opening.points, seen=opening.seen, bare=opening.bare)
    elif _is_star(scan):
        work, angles = prepare(scan, solver=model.solver), bscan_angles(scan)
        order = np.argsort(np.concatenate([angles, angles + np.pi]) % (2 * np.pi))
        halves = np.stack([order % len(angles), np.where(order < len(angles), 1, -1)], 1)
        ilm = follow_cup(work)
        opening = find_radial_opening(work, ilm, torch.from_numpy(halves))
        ilm = where_seen(ilm, work.retina)
        plane_um = model.plane_um if isinstance(model, BmoModel) else CUP_PLANE_UM
        disc = disc_within(opening, scan, ilm, plane_um)
    else:
        return None
    return (disc, ilm) if disc.seen >= _LEAST_SEEN else None


def segment_about_disc(
    scan: Scan, layers: Callable[[list[Scan]], list[Surfaces]], found: tuple[Disc, Heights] | None
) -> Surfaces:
    """The layer model's surfaces, corrected for the disc that `find_disc` found, if any."""
    if found is None or found[0].opening is None:
        return layers([scan])[0]
    points, ilm = found[0].opening, found[1]
    return open_layers(layers([fill_opening(scan, points)])[0], scan, points, ilm)


def _is_star(scan: Scan) -> bool:
    return scan.geometry.pattern == "radial" and len(scan.volume) >= 4
