"""`trainer.devices=2`: Lightning's DDP in two processes."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch
from safetensors.torch import load_file

ROOT = Path(__file__).parents[3]
TWO = ("model=witness.yaml", "trainer.devices=2")
SGD = ("optimizer._target_=torch.optim.SGD", "optimizer.lr=0.01", "optimizer.weight_decay=0")
SGD += ("schedule=constant", "trainer.gradient_clip_val=null")
POOL = ("data.simulated.eyes=3", "data.simulated.eye._target_=toy_models.tiny_eye")


@pytest.fixture(autouse=True)
def witness(toys):
    Path("witness.yaml").write_text("_target_: toy_models.Witness\nfate: fine\n")


def heard(kind):
    testimony = pd.read_json("testimony.jsonl", lines=True, precise_float=True)
    return testimony[testimony.kind == kind]


def others_are_gone():
    return not any(map(psutil.pid_exists, heard("step").query("rank == 1").pid.tolist()))


def test_two_processes_fit_as_one_and_resume_to_the_same_result(command, train, toys):
    settings = (*TWO, *POOL, "cv.validation=1", "logger=default")
    words = command(*settings, "trainer.strategy=ddp", "output=whole")[1:]
    done = subprocess.run(
        [sys.executable, ROOT / "train.py", *words], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert all(line.startswith(("Starting", "fold_", "final")) for line in done.stderr.splitlines())
    assert done.stdout.lstrip().startswith("Unsigned border error")
    assert done.stdout.count("The run is in") == 1

    steps = heard("step")
    assert steps.groupby(["rank", "pid"]).size().tolist() == [3 * 6, 3 * 6]
    assert steps["mean"].is_unique
    assert steps.dice.is_unique
    assert set(steps.sockets.sum()) == {"127.0.0.1"}
    first, second = (rows["values"].tolist() for _, rows in heard("weights").groupby("rank"))
    assert first == second
    assert len(first) == len(set(map(str, first))) == 3 * 3
    assert (len(heard("watching")), len(heard("write"))) == (1, 0)
    assert sorted(heard("segment").scan) == [f"s{number}" for number in range(6)]
    assert len(pd.read_csv("whole/errors.csv")) == 6 * 11
    assert others_are_gone()

    toys.interrupt_at = 10
    train(*settings, status=130)
    assert others_are_gone()
    toys.interrupt_at = None
    assert "differs in trainer.devices" in train(*settings, "trainer.devices=3", status=2)
    assert "Resuming" in train(*settings)
    assert [kind for kind, _ in toys.events].count("train") == 3 * 6 + 2
    for path in ("errors.csv", "weights.safetensors", "fold_1/weights.safetensors"):
        assert Path("run", path).read_bytes() == Path("whole", path).read_bytes()


def test_a_step_follows_the_mean_gradient_of_different_simulated_batches(train):
    only_simulated = (*POOL, "data.simulated.share=1", "augment=none", "cv.folds=0")
    train(*TWO, *SGD, *only_simulated, "model.fate=partly_idle")
    first, second = (rows["mean"].to_numpy() for _, rows in heard("step").groupby("rank"))
    assert (first != second).any()
    probe = load_file("run/weights.safetensors")["probe"]
    assert float(probe) == pytest.approx(-0.01 * (first + second).sum() / 2, rel=1e-5)


def test_a_model_with_nothing_to_fit_starts_no_process(train, toys, monkeypatch):
    train("model=level.yaml", "output=alone")
    monkeypatch.setattr("octgraph.experiment.fitting.processes.subprocess", None)
    toys.events.clear()
    train("model=level.yaml", "+trainer.devices=2")
    assert sorted(toys.events) == [("segment", f"s{number}") for number in range(6)]
    assert Path("run/errors.csv").read_bytes() == Path("alone/errors.csv").read_bytes()


@pytest.mark.parametrize(("fate", "cause"), [("faulty", "only here"), ("killed", "was killed")])
def test_the_end_of_another_process_ends_the_run_with_its_cause(train, fate, cause):
    assert cause in train(*TWO, f"model.fate={fate}", "augment=none", *SGD, status=2)
    assert others_are_gone()
    assert not torch.distributed.is_initialized()


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_end_with_equal_weights(train):
    assert "cuda:0 + cuda:1" in train(*TWO, "device=cuda", "cv.validation=1")
    first, second = (rows["values"].tolist() for _, rows in heard("weights").groupby("rank"))
    assert first == second
