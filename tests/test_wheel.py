"""What the archives hold. `.ci/run` also installs the wheel and runs it."""

import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


def tracked(folder):
    listed = subprocess.check_output(["git", "ls-files", "-z", folder], cwd=ROOT, text=True)
    return set(filter(None, listed.split("\0")))


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_a_wheel_made_from_the_sdist_holds_the_package_and_its_configs(tmp_path):
    wanted = tracked("octgraph") | {f"octgraph/{name}" for name in tracked("conf")}
    assert {"octgraph/conf/infer.yaml", "octgraph/models/shipped/hybrid/model.json"} <= wanted
    (sdist,) = SdistBuilder(str(ROOT)).build(directory=str(tmp_path))
    with tarfile.open(sdist) as archive:
        archive.extractall(tmp_path / "source", filter="data")
    (source,) = (tmp_path / "source").iterdir()
    assert {path.name for path in source.iterdir() if path.is_dir()} == {"octgraph", "conf"}
    (wheel,) = WheelBuilder(str(source)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()
