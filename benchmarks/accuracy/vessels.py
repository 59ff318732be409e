"""Vessels: accuracy on simulated eyes and on the real cube.

python -m benchmarks.accuracy.vessels simulated|real [overrides of infer, such as model=graph]
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import octgraph
from benchmarks.inputs import DATA
from octgraph.analysis import Analyser
from octgraph.config import build, compose
from octgraph.io.labels.vessels import read_vessel_maps
from octgraph.measure.vessel_errors import map_errors, marker_errors
from octgraph.simulate.vasculature import simulate_vessels

MODELS = ("classifier", "lee2009", "unet")
EYES = [(s, r) for s in ("cirrus", "optovue", "cirrus_512") for r in ("macula", "disc")]
CORRUPT_BSCANS = 4
WIDE_UM = 30  # one A-scan of the thesis's cubes
FOUND_WITHIN_UM = 45


def vessel_models(overrides):
    return {n: build(compose("infer", [f"vessels={n}", *overrides]).vessels).eval() for n in MODELS}


def layers(overrides):
    analyser = Analyser(compose("infer", ["vessels=none", *overrides]))
    return lambda scan: analyser(scan).surfaces


def map_scores(found, true, rows=slice(None)):
    maps = (found.probability.numpy(), found.mask.numpy(), true)
    scores = {t.metric: t.total for t in map_errors(*(m[rows].ravel() for m in maps))}
    return {name: scores[name] for name in ("auc", "dice")}


def shape_scores(found, truth):
    lines, wide = found.centrelines, truth.diameters_um >= WIDE_UM
    en_face, in_3d = marker_errors(truth.points_um, lines.points_um)
    nearest = KDTree(lines.points_um[:, ::2]).query(truth.points_um[:, ::2])[1]
    matched = (en_face < FOUND_WITHIN_UM) & lines.clear[nearest]
    relative = 100 * np.abs(lines.diameters_um[nearest] / truth.diameters_um - 1)
    stray = marker_errors(lines.points_um, truth.points_um)[0] > FOUND_WITHIN_UM
    return {
        "en face": en_face[wide].mean(),
        "3-D": in_3d[wide].mean(),
        "diameter %": relative[matched & wide].mean(),
        "found %": 100 * (en_face[wide] < FOUND_WITHIN_UM).mean(),
        "all: en face": en_face.mean(),
        "all: 3-D": in_3d.mean(),
        "all: diameter %": relative[matched].mean(),
        "all: found %": 100 * (en_face < FOUND_WITHIN_UM).mean(),
        "stray %": 100 * stray.mean(),
    }


def simulated(overrides):
    models, find_layers, rows = vessel_models(overrides), layers(overrides), []
    for seed, (scanner, region) in enumerate(EYES):
        scan, _, truth = simulate_vessels(seed, scanner=scanner, region=region)
        surfaces = find_layers(scan)
        for name, model in models.items():
            found = model.find(scan, surfaces)
            initial = replace(model.search, reach_um=0)(scan, surfaces, found.mask)
            for stage, shapes in (("initial", initial), ("searched", found)):
                scores = map_scores(found, truth.mask) | shape_scores(shapes, truth)
                rows.append({"model": name, "stage": stage, "region": region, **scores})
    table = pd.DataFrame(rows)
    for keys in (["model", "stage"], ["model", "region", "stage"]):
        print(table.groupby(keys).mean(numeric_only=True).round(3).to_string(), end="\n\n")
    columns = ["en face", "3-D", "diameter %"]
    before, after = (part.set_index("model")[columns] for _, part in table.groupby("stage"))
    print(f"Eyes of {len(EYES)} in which the search lowers the error:")
    print((after < before).groupby("model").sum())


def real(overrides):
    spacings = {"spacing_y_um": 30, "spacing_z_um": 3.125, "spacing_x_um": 30}
    scan = octgraph.read(DATA / "optovue_cube" / "cube.tif", **spacings)
    labels = DATA / "optovue_cube" / "cube_vessels.png"
    true = read_vessel_maps(labels, (200, 200), is_reference=True)[1] > 0
    surfaces = layers(overrides)(scan)
    for name, model in vessel_models(overrides).items():
        scores = map_scores(model.find(scan, surfaces), true, slice(-CORRUPT_BSCANS))
        print(f"{name:12}AUC {scores['auc']:.3f}  Dice {scores['dice']:.3f}")


if __name__ == "__main__":
    job, *settings = sys.argv[1:] or ["simulated"]
    {"simulated": simulated, "real": real}[job](settings)
