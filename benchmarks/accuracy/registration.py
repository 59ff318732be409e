"""How exactly mosaics and photographs are placed, and whether strangers are refused.

usage: python -m benchmarks.accuracy.registration simulated|real [EYES] [KEY=VALUE ...]

Overrides choose the layer model. Real scans come from OCTGRAPH_DATA.
"""

import cmath
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.ndimage import map_coordinates

import octgraph
from benchmarks.inputs import DATA
from octgraph.config import compose
from octgraph.errors import NoMatchError
from octgraph.io.manifest import read_manifest
from octgraph.io.reading import read_entry
from octgraph.mosaic.pose import Pose
from octgraph.mosaic.scans import register
from octgraph.mosaic.views import View, grid_points
from octgraph.ops.bands import gather_band
from octgraph.result import Result
from octgraph.scan import Scan, spacing_of
from octgraph.simulate import SCANNERS
from octgraph.simulate.photographs import simulate_photograph
from octgraph.simulate.views import simulate_pair

# Cirrus's A-scans and speckle, with fewer rows to save time.
CUBE = replace(SCANNERS["cirrus"], shape=(200, 400, 200), spacing_z_um=4.5)
DISEASES = ((), "cysts", (), "drusen", ())
FIRST_SEED = 100
MOSAIC_COLUMNS = ("mean error, µm", "largest error, µm", "angle, °", "misfit, µm", "overlap, %")

Analyse = Callable[[Scan], Result]


def mosaic_error(fixed: Result, moving: Result, truth: Pose) -> list[float]:
    """The figures of `MOSAIC_COLUMNS`, over the overlap. They are NaN if the pair is refused."""
    try:
        pose, agreement = register(fixed, moving)
    except NoMatchError:
        return [math.nan] * len(MOSAIC_COLUMNS)
    points = points_of(moving.scan)
    true, far = truth(points), points_of(fixed.scan)[-1, -1]
    shared = (true.real >= 0) & (true.imag >= 0) & (true.real <= far.real) & (true.imag <= far.imag)
    error = (pose(points) - true).abs()[shared]
    angle, overlap = abs(pose.angle_deg - truth.angle_deg), 100 * float(shared.float().mean())
    return [float(error.mean()), float(error.max()), angle, agreement["misfit_um"], overlap]


def points_of(scan: Scan) -> torch.Tensor:
    return grid_points(scan.volume.shape[::2], spacing_of(scan))


def accepts(function: Callable[..., object], *views: object) -> bool:
    try:
        function(*views)
    except NoMatchError:
        return False
    return True


def summarise(name: str, errors: Sequence[Sequence[float]], columns: Sequence[str]) -> None:
    table = np.array(errors)
    placed = table[np.isfinite(table[:, 0])]
    print(f"{name}: {len(placed)} of {len(table)} placed")
    for column, values in zip(columns, placed.T, strict=True):
        print(f"  {column:34} median {np.median(values):7.2f}   most {values.max():7.2f}")


def simulated(analyse: Analyse, eyes: int) -> None:
    mosaics, photographs, strangers, earlier = [], [], [], None
    for seed in range(FIRST_SEED, FIRST_SEED + eyes):
        rng, eye = np.random.default_rng(seed), "OS" if seed % 8 >= 4 else "OD"
        scanners = ("spectralis" if seed % 3 == 0 else CUBE, CUBE)
        views = simulate_pair(seed, scanners=scanners, eye=eye, disease=DISEASES[seed % 5])
        macula, disc = results = [analyse(view.scan) for view in views]
        side = np.array([-1 if eye == "OS" else 1, 1j])
        to_eye = [Pose.fit(points_of(v.scan), torch.tensor(v.places_um @ side)) for v in views]
        truth = Pose.fit(points_of(disc.scan), to_eye[0].inverse(to_eye[1](points_of(disc.scan))))
        mosaics.append(mosaic_error(macula, disc, truth))

        photograph = simulate_photograph(
            seed,
            aim_um=(rng.uniform(1500, 3200), rng.uniform(-600, 200)),
            field_deg=rng.uniform(30, 50),
            turn_deg=rng.uniform(-5, 5),
            eye=eye,
            colour=seed % 4 > 0,
        )
        for view, result in zip(views, results, strict=True):
            try:
                pixels = octgraph.register_photograph(result, photograph.image).photograph.pixels
            except NoMatchError:
                photographs.append((math.nan, math.nan))
                continue
            at = np.moveaxis(pixels, -1, 0)
            found = map_coordinates(photograph.places_um @ side, at, order=1, cval=np.nan)
            error = np.abs(found - view.places_um @ side)
            photographs.append((np.nanmean(error), np.nanquantile(error, 0.95)))
        if earlier and earlier[0].scan.geometry.eye == eye:
            pairs = itertools.product(earlier, results)
            laid = accepts(octgraph.register_photograph, earlier[seed % 2], photograph.image)
            strangers.append([sum(accepts(register, *pair) for pair in pairs), laid])
        earlier = results
        print(seed, np.round(mosaics[-1], 2), np.round(photographs[-2:]).tolist(), flush=True)
    summarise("Mosaics", mosaics, MOSAIC_COLUMNS)
    summarise("Photographs", photographs, ("mean error, µm", "95th centile, µm"))
    joined, laid = np.sum(strangers, 0)
    print(f"Other eyes: {joined} of {4 * len(strangers)} joined, {laid} of {len(strangers)} laid")


def odd_part(cube: Scan, rng: np.random.Generator, angle_deg: float) -> tuple[Scan, Pose]:
    """The odd A-scans of the right part, on a grid that is shifted, turned and tilted."""
    points = grid_points((154, 55), (30, 60))
    turn, middle = cmath.rect(1, math.radians(angle_deg)), points[-1, -1].item() / 2
    pose = Pose(turn, complex(3900, 2835) + complex(*rng.uniform(-70, 70, 2)) - turn * middle)
    odd = View(cube.volume[:, :, 1::2].transpose(0, 1).float(), (30, 60))
    ascans = odd.at(pose(points) - 30).movedim(0, -1)
    tilt = torch.view_as_real(points - middle) @ torch.tensor(rng.uniform(-0.08, 0.08, 2)).float()
    volume = gather_band(ascans, tilt / cube.geometry.spacing_z_um, ascans.shape[-1])
    return Scan(volume.transpose(1, 2).byte(), replace(cube.geometry, spacing_x_um=60.0)), pose


def real(analyse: Analyse) -> None:
    scans = {
        entry.name: read_entry(entry)
        for name in ("optovue_cube", "spectralis_macula", "bonn_amd", "cirrus_disc")
        for entry in read_manifest(DATA / name / "manifest.csv")
    }
    cube = scans["cube.tif"] = Scan(scans["cube.tif"].volume[:190], scans["cube.tif"].geometry)
    even = analyse(Scan(cube.volume[:, :, :120:2], replace(cube.geometry, spacing_x_um=60.0)))
    rng, errors = np.random.default_rng(0), []
    for angle in (-10, -7, -3, 0, 4, 7, 10):
        scan, truth = odd_part(cube, rng, angle)
        errors.append(mosaic_error(even, analyse(scan), truth))
    summarise("Parts of the cube", errors, MOSAIC_COLUMNS)

    # Without their sides, so that only the images can tell the eyes apart.
    results = {
        name: analyse(replace(scan, geometry=replace(scan.geometry, eye=None)))
        for name, scan in scans.items()
    }
    joined = [accepts(register, *pair) for pair in itertools.combinations(results.values(), 2)]
    own = results.pop("healthy2/export.xml")
    slo = own.scan.localizer
    laid = [accepts(octgraph.register_photograph, r, slo.image.numpy()) for r in results.values()]
    print(f"Other eyes: {sum(joined)} of {len(joined)} joined, {sum(laid)} of {len(laid)} laid")

    found = octgraph.register_photograph(own, slo.image.numpy()).photograph
    stated = slo.to_pixels(own.scan.positions_um).numpy()
    ends = np.array([[*stated[y, x], y, x] for y, x in ((0, 0), (48, 511))])
    by_file = octgraph.register_photograph(own, slo.image.numpy(), landmarks=ends).photograph
    offsets = (found.pixels - stated) * slo.spacing_x_um
    print(
        f"SLO: {np.linalg.norm(offsets, axis=-1).mean():.0f} µm from its stated place, "
        f"by (y, x) = {offsets.mean((0, 1)).round()} on average; "
        f"vessels correlate {found.correlation:.2f} here and {by_file.correlation:.2f} there"
    )


if __name__ == "__main__":
    analyser = octgraph.Analyser(
        compose("infer", ["vessels=none", *(word for word in sys.argv if "=" in word)])
    )
    if "real" in sys.argv:
        real(analyser)
    else:
        simulated(analyser, next((int(word) for word in sys.argv if word.isdigit()), 20))
