"""The examples in the docs, as they stand there."""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import torch

from octgraph.cli.main import main
from octgraph.experiment.data.simulated import write_simulated_dataset
from octgraph.experiment.tasks.layers import LayerTask
from octgraph.simulate import SCANNERS, simulate_eye

ROOT = Path(__file__).parents[3]


def blocks(page, heading):
    text = (ROOT / "docs" / page).read_text().partition(heading)[2]
    return re.findall(r"```\w+\n(.*?)```", text, re.DOTALL)


@pytest.fixture(autouse=True)
def eyes(toys):
    eye = partial(simulate_eye, scanner=replace(SCANNERS["small"], shape=(3, 250, 48)))
    write_simulated_dataset(Path("data"), eye, 3, LayerTask())


def test_a_users_own_network_trains_and_runs_from_outside_the_repository():
    code, settings, commands = blocks("experiments.md", "## Your own network")[:3]
    assert len(code.splitlines()) < 30
    Path("my_model.py").write_text(code)
    Path("my_model.yaml").write_text(settings)
    quick = "model.channels=[8,16,16] fit.steps=100 optimizer.lr=0.02 fit.batch_size=2 logger=none"
    quick += " augment.crop.columns=16 cv.test=[simulated_0] pictures=0"
    for line in commands.splitlines():
        variable, _, command, *words = shlex.split(line)
        words += quick.split() if command == "train" else []
        environment = os.environ | dict([variable.split("=")])
        done = subprocess.run(
            [sys.executable, ROOT / f"{command}.py", *words],
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert not re.search("Warning|Lightning|GPU|Seed", done.stderr + done.stdout)
    errors = pd.read_csv("runs/mine/errors.csv").set_index("surface").unsigned_um
    assert errors["ilm"] < 15
    assert errors["mz_ez"] < 15
    assert len(list(Path("results").glob("*/surfaces.npz"))) == 3


def test_an_experiment_file_of_ones_own(capsys):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/long.yaml").write_text(blocks("experiments.md", "# Experiments")[1])
    assert main(["train", "--config-dir", "mine", "experiment=long", "--show-config"]) == 0
    assert {"  steps: 5000", "model_name: hybrid"} <= set(capsys.readouterr().out.splitlines())


def test_the_pipeline_of_transforms():
    names = {}
    exec(blocks("transforms.md", "# MONAI transforms")[0], names)
    assert names["original"]["image"].shape == (1, 3, 250, 48)
    assert 200 < torch.nanmean(names["thickness_um"][1]) < 400
