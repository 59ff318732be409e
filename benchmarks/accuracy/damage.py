"""Real scans damaged on purpose. Each function takes a scan, its surfaces and a random source."""

from dataclasses import replace

import numpy as np
import torch

from octgraph.layers.borders import remove_borders


def blink(scan, surfaces, rng):
    """B-scans over 0.2 to 0.8 mm show only background."""
    return _dimmed(scan, _rows(scan, rng), 0, rng)


def half_blink(scan, surfaces, rng):
    """B-scans over 0.2 to 0.8 mm keep 20 to 40 % of their signal."""
    return _dimmed(scan, _rows(scan, rng), rng.uniform(0.2, 0.4), rng)


def shadow(scan, surfaces, rng):
    """A floater 1 to 1.6 mm across leaves 10 to 35 % of the signal."""
    y, x = _places_um(scan)
    distance = np.hypot(
        y - rng.uniform(0.25, 0.75) * y.max(), x - rng.uniform(0.25, 0.75) * x.max()
    )
    return _dimmed(scan, distance < rng.uniform(500, 800), rng.uniform(0.1, 0.35), rng)


def cut_top(scan, surfaces, rng):
    """The top of the image cuts off the ILM in 10 to 40 % of the A-scans."""
    row = int(np.nanquantile(surfaces["ilm"], rng.uniform(0.1, 0.4))) + 1
    return _with(scan, scan.volume[:, row:])


def folded(scan, surfaces, rng):
    """As `cut_top`, but what lies above the image is mirrored into it, as in a real scanner."""
    row = int(np.nanquantile(surfaces["ilm"], rng.uniform(0.1, 0.4))) + 1
    volume = remove_borders(scan.volume)[0]
    kept, mirror = volume[:, row:].clone(), volume[:, :row].flip(1)[:, : volume.shape[1] - row]
    kept[:, : mirror.shape[1]] = kept[:, : mirror.shape[1]].maximum(mirror)
    return _with(scan, kept)


def cut_bottom(scan, surfaces, rng):
    """The bottom cuts off Bruch's membrane in 10 to 40 % of the A-scans."""
    row = int(np.nanquantile(surfaces["bm"], 1 - rng.uniform(0.1, 0.4)))
    return _with(scan, scan.volume[:, :row])


def noise(scan, surfaces, rng):
    """White noise of 25 to 50 % of the range from the background to the brightest bands."""
    volume, dark, bright = _levels(scan)
    grain = rng.standard_normal(volume.shape, np.float32) * (bright - dark) * rng.uniform(0.25, 0.5)
    return _with(scan, (volume + grain).clip(0, volume.max()))


def off_centre(scan, surfaces, rng):
    """One side is cropped, which moves the scan's centre by 1.3 to 1.8 mm."""
    axis, geometry = rng.choice([0, 2]), scan.geometry
    step_um = geometry.spacing_x_um if axis else geometry.spacing_y_um
    size = scan.volume.shape[axis]
    lost = round(2 * rng.uniform(1300, 1800) / step_um)
    return _with(scan, scan.volume.narrow(int(axis), int(rng.choice([0, lost])), size - lost))


def saccade(scan, surfaces, rng):
    """From one B-scan in the middle half onward, the eye looks 0.3 to 0.8 mm sideways."""
    start = round(rng.uniform(0.25, 0.75) * len(scan.volume))
    shift = round(rng.uniform(300, 800) / scan.geometry.spacing_x_um)
    parts = [scan.volume[:start, :, shift:], scan.volume[start:, :, :-shift]]
    return _with(scan, torch.cat(parts))


DAMAGES = {
    blink: "blink",
    half_blink: "blink",
    shadow: "shadow",
    cut_top: "top of the image",
    folded: "top of the image",
    cut_bottom: "bottom of the image",
    noise: "signal is weak",
    off_centre: "fovea",
    saccade: "eye moved",
}
"""Each damage, with words of the reason that names it."""


def _places_um(scan):
    y, x = np.indices(scan.volume.shape[::2])
    return y * scan.geometry.spacing_y_um, x * scan.geometry.spacing_x_um


def _rows(scan, rng):
    y, _ = _places_um(scan)
    return abs(y - rng.uniform(0.15, 0.85) * y.max()) < rng.uniform(100, 400)


def _levels(scan):
    volume = remove_borders(scan.volume)[0].float().numpy()
    sample = volume[::4, :, ::8]
    return volume, np.quantile(sample[sample > 0], 0.2), np.median(sample.max(1))


def _dimmed(scan, where, share, rng):
    """Fade A-scans into the scan's own background, drawn from its darker half of the rows."""
    volume, _, _ = _levels(scan)
    rows = volume[len(volume) // 2]
    background = rows[rows.mean(1) <= np.median(rows.mean(1))].ravel()
    columns = volume.transpose(0, 2, 1).copy()
    columns[where] = share * columns[where] + (1 - share) * rng.choice(
        background, columns[where].shape
    )
    return _with(scan, columns.transpose(0, 2, 1))


def _with(scan, volume):
    volume = torch.as_tensor(volume).to(scan.volume.dtype).contiguous()
    return replace(scan, volume=volume, positions_um=None, contours=None)
