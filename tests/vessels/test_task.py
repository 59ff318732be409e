"""Vessels in train, evaluate and compare, and their labels and metrics."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn import metrics

import octgraph
from octgraph.cli.main import main
from octgraph.errors import InputError
from octgraph.io.labels.vessels import read_vessel_maps
from octgraph.io.tables import write_table
from octgraph.measure.vessel_errors import map_errors
from octgraph.models import vessel_classifier
from octgraph.models.fitting import Sample
from octgraph.simulate import SCANNERS
from octgraph.simulate.vasculature import simulate_vessels

TINY = replace(SCANNERS["optovue"], shape=(90, 170, 50), spacing_y_um=45, spacing_z_um=6)


def read(path):
    return octgraph.read(path, spacing_y_um=45, spacing_z_um=6, spacing_x_um=30)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("vessels"), []
    for seed in range(2):
        scan, _, truth = simulate_vessels(seed, scanner=TINY)
        np.save(folder / f"{seed}.npy", scan.volume.numpy())
        Image.fromarray(truth.mask).save(folder / f"{seed}.png")
        marks = truth.points_um[truth.diameters_um > 45][::25] / (45, 6, 30)
        write_table(folder / f"{seed}.csv", [dict(zip("yzx", m, strict=True)) for m in marks])
        facts = {k: v for k, v in vars(scan.geometry).items() if k.startswith("spacing")}
        files = {"scan": f"{seed}.npy", "vessels": f"{seed}.png", "vessel_marks": f"{seed}.csv"}
        rows.append({**files, "subject": seed, **facts})
    write_table(folder / "manifest.csv", rows)
    return folder


@pytest.fixture
def run(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(data / "cache"))
    monkeypatch.setattr(vessel_classifier, "_LEAST_STEPS", 300)

    def run(command, *words):
        inputs = [] if command == "compare" else [str(data / "manifest.csv")]
        layers = ["model=graph"] if any(word.startswith("vessels=") for word in words) else []
        code, printed = main([command, *inputs, *layers, *words]), capsys.readouterr()
        assert code == 0, printed.err
        return printed.out

    return run


def test_both_learners_cross_validate_and_a_run_is_a_model(run, data):
    quick = ["cv.folds=2", "logger=none"]
    run("train", "vessels=classifier", "output=pixels", *quick)
    run("train", "vessels=unet", "fit.steps=3", "final=false", "output=net", *quick)
    errors = pd.read_csv("pixels/errors.csv")
    assert errors.fold.nunique() == len(errors) == 2
    assert errors.auc.min() > 0.85
    assert "Dice" in run("compare", "pixels", "net", "output=both")
    result = octgraph.analyse(read(data / "0.npy"), model="graph", vessels="pixels")
    assert result.measurements["vessel_density_percent"] > 3


@pytest.mark.parametrize(
    ("labels", "column"), [("vessels", "auc"), ("vessel_marks", "unsigned_um")]
)
def test_saved_results_score_as_their_model_does(run, data, labels, column):
    for name in "01":
        octgraph.analyse(read(data / f"{name}.npy"), model="graph").save(f"results/{name}")
    run("evaluate", "vessels=classifier", f"labels={labels}", "output=model")
    run("evaluate", "task=vessels", "predictions=results", f"labels={labels}", "output=saved")
    direct, saved = (pd.read_csv(f"{name}/errors.csv")[column] for name in ("model", "saved"))
    np.testing.assert_allclose(direct, saved, rtol=1e-3)
    assert direct.between(*{"auc": (0.85, 1), "unsigned_um": (1, 50)}[column]).all()


def test_the_stored_matrices_give_what_scikit_learn_gives(monkeypatch):
    from sklearn.neural_network import MLPClassifier

    fitted, fit = [], MLPClassifier.fit
    monkeypatch.setattr(MLPClassifier, "fit", lambda *a: fitted.append(fit(*a)))
    monkeypatch.setattr(vessel_classifier, "_LEAST_STEPS", 30)
    images = torch.randn(4, 30, 40, generator=torch.Generator().manual_seed(0))
    model = vessel_classifier.VesselClassifier(epochs=1)
    model.fit([Sample(*model.cut_examples(images, (images[0] > 1).float(), (30, 30)), "a")], 0)
    features = (vessel_classifier.pixel_features(images, (30, 30)) - model.mean) / model.deviation
    expected = fitted[0].predict_proba(features.flatten(0, 1).numpy())[:, 1]
    found = model.logits(images, (30, 30)).sigmoid().detach().ravel()
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_metrics_are_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    true = rng.random(500) < 0.2
    probability = (0.3 * true + 0.7 * rng.random(500)).round(1)
    mask = probability > 0.5
    found = {t.metric: t.total for t in map_errors(probability, mask, true)}
    assert found == pytest.approx(
        {
            "mismatch": 1 - metrics.f1_score(true, mask),
            "dice": metrics.f1_score(true, mask),
            "auc": metrics.roc_auc_score(true, probability),
            "sensitivity": metrics.recall_score(true, mask),
            "specificity": metrics.recall_score(~true, ~mask),
        }
    )


@pytest.mark.parametrize(
    ("vessel", "background"), [(255, 0), (1, 0), (0, 255), ((255, 0, 0), 0), ((0, 0, 0), 255)]
)
def test_a_mask_reads_alike_in_any_colours(tmp_path, vessel, background):
    mask = np.eye(6, 8, dtype=bool)
    pixels = np.where(mask[..., None], vessel, background).squeeze().astype(np.uint8)
    Image.fromarray(pixels).save(tmp_path / "mask.png")
    maps = read_vessel_maps(tmp_path / "mask.png", (6, 8), is_reference=True)
    np.testing.assert_array_equal(maps, [mask, mask])


@pytest.mark.parametrize(
    ("pixels", "message"),
    [
        (np.eye(8, 6), "8×6 pixels"),
        (np.zeros((6, 8)), "no vessel"),
        (np.indices((6, 8))[0], "lossy"),
    ],
)
def test_a_bad_mask_is_named(tmp_path, pixels, message):
    Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "mask.png")
    with pytest.raises(InputError, match=rf"mask\.png.*{message}"):
        read_vessel_maps(tmp_path / "mask.png", (6, 8), is_reference=True)
