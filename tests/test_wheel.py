import subprocess
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_the_wheel_holds_every_tracked_file_of_the_package_and_its_configs(tmp_path):
    builders = pytest.importorskip("hatchling.builders.wheel")

    def tracked(folder):
        listed = subprocess.check_output(["git", "ls-files", "-z", folder], cwd=ROOT, text=True)
        return set(filter(None, listed.split("\0")))

    wanted = tracked("octgraph") | {f"octgraph/{name}" for name in tracked("conf")}
    assert {"octgraph/conf/infer.yaml", "octgraph/models/shipped/hybrid/model.json"} <= wanted
    builder = builders.WheelBuilder(str(ROOT))
    (wheel,) = builder.build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()
