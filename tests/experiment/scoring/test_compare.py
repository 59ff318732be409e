import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from octgraph.cli.main import main
from octgraph.errors import InputError, SettingError
from octgraph.experiment.compare import compare, find_runs, run_names
from octgraph.experiment.report.typeset import Table
from octgraph.experiment.runs.stored import read_run
from octgraph.experiment.scoring.scores import EACH_OTHER, GRADERS, MEAN, alone
from octgraph.experiment.scoring.side_by_side import compare_runs

pytestmark = pytest.mark.filterwarnings("error")


def compared(*folders, by=None):
    return compare_runs({folder.name: read_run(folder) for folder in folders}, by)


def test_command_writes_tables_that_agree_with_scipy(make_study, tmp_path, capsys):
    study = make_study(*"abcdef")
    first, second = np.array([1, 2, 3, 2, 1, 4.0]), np.array([2, 2.5, 5, 2.25, 4, 3.25])
    study.run("old", first)
    study.run("=new_$^$", -second)
    shutil.rmtree(study.folder)
    output = tmp_path / "out"

    assert main(["compare", str(tmp_path / "runs"), f"output={output}", "by=site"]) == 0

    printed = capsys.readouterr().out.splitlines()[:-1]
    assert max(map(len, printed)) <= 100
    assert any(line.startswith("site = south") for line in printed)
    runs = pd.read_csv(output / "runs.csv").set_index(["group", "method"])
    assert runs.loc[("all", "old"), "unsigned_um"] == pytest.approx(2 * first.mean())
    assert runs.loc[("all", "old"), "seconds_per_scan"] == 3.5
    assert runs.loc[("site = south", "'=new_$^$"), "unsigned_um"] == pytest.approx(16 / 3)
    tests = pd.read_csv(output / "tests.csv").query("group == 'all' and metric == 'unsigned_um'")
    between_runs = tests[tests["versus"] != GRADERS].set_index("item")
    assert between_runs.loc["bm", "t_p"] == pytest.approx(stats.ttest_rel(first, second).pvalue)
    with_graders = tests.query("method == 'old' and versus == 'graders'").set_index("item")
    assert with_graders.loc["bm", "t_p"] == pytest.approx(stats.ttest_1samp(first, 2).pvalue)
    smallest = tests[tests["item"] != "overall"].sort_values("t_p").iloc[0]
    assert smallest["t_p_holm"] == pytest.approx(min(1, 33 * smallest["t_p"]))
    assert r"=new\_\$\textasciicircum{}\$" in (output / "report.tex").read_text(encoding="utf-8")
    assert "| bm | 6.33 ± 2.32 | 4.33 ± 2.34 | 4.00 ± 0.00 |" in (output / "report.md").read_text(
        "utf-8"
    )
    plots = {"unsigned_um", "signed_um", "thickness_um", "dice", "groups", "speed"}
    assert {path.stem for path in (output / "plots").glob("*.png")} == plots


def test_each_grader_alone_stands_beside_their_difference(study):
    (result,) = compared(study.run("m", [3, 3, 3]))
    assert [result.overall("m", r).mean for r in (MEAN, alone("a"), alone("b"))] == [6, 8, 4]
    assert result.summary[GRADERS, EACH_OTHER, "signed_um", "ilm"].mean == 4


def test_a_run_gains_nothing_by_skipping_hard_points(study):
    hard = np.where(np.arange(10) < 2, 9, 1)
    honest = study.run("honest", [hard, hard, 50])
    skips = study.run("skips", [np.where(hard > 1, np.nan, 1)] * 2 + [None])
    (result,) = compared(honest, skips)
    assert result.overall("honest", MEAN).mean == result.overall("skips", MEAN).mean == 2
    assert (result.points("honest"), result.points("skips")) == ((660, 660), (352, 660))


def test_scans_are_matched_by_content_whatever_their_names_and_order(study):
    before = study.run("before", [1, 2, 3])
    (study.folder / "eye1.npy").rename(study.folder / "z.npy")
    study.rows[0]["scan"] = study.rows[1]["scan"] = "z.npy"
    study.rows.reverse()
    study.write()
    (result,) = compared(before, study.run("after", [3, 2, 1]))
    test = result.tests["after", "before", "unsigned_um", "overall"]
    assert (test.mean, test.sd, test.t_p) == (0, 0, 1)


def test_different_subjects_are_refused(study):
    with pytest.raises(InputError, match="different subjects: only one has p3"):
        compared(study.run("a", [1] * 3), study.run("b", [1] * 2, select={"subject": "p[12]"}))


def test_different_references_spacings_and_scans_are_refused(study):
    first = study.run("first", [1] * 3)
    with pytest.raises(InputError, match="different tracings"):
        compared(first, study.run("one grader", [1] * 3, select={"grader": "a"}))
    with pytest.raises(InputError, match="different spacings"):
        compared(first, study.run("spaced", [1] * 3, facts={"spacing_z_um": 3}))
    study.save_heights(study.folder / "eye2a.npz", study.truth)
    with pytest.raises(InputError, match="different tracings of eye2"):
        compared(first, study.run("retraced", [1] * 3))
    np.save(study.folder / "eye3.npy", np.load(study.folder / "eye3.npy")[::-1])
    with pytest.raises(InputError, match="different scans: no match for eye3"):
        compared(first, study.run("flipped", [1] * 3))


def test_only_trained_runs_need_the_same_folds(study):
    first = study.run("first", [1] * 3, folds=[0, 0, 1])
    renumbered = study.run("renumbered", [1] * 3, folds=[1, 1, 0])
    groups = compared(study.run("untrained", [1] * 3), first, renumbered, by="fold")
    assert [group.group for group in groups] == ["", "fold = 0", "fold = 1"]
    with pytest.raises(InputError, match="different folds"):
        compared(first, study.run("other", [1] * 3, folds=[0, 1, 1]))


def test_unknown_column_lists_the_known(study):
    with pytest.raises(SettingError, match=r"by=city is not a column.*site"):
        compared(study.run("m", [1] * 3), by="city")


def test_a_sweeps_runs_are_named_by_what_differs(study, tmp_path):
    for job, slope in ((10, 0.5), (2, 1.5)):
        config = {"output": job, "model": {"steps": [{"slope": slope, "level": 1}]}}
        study.run("graph", [1] * 3, config=config, folder=tmp_path / "sweep" / str(job))
    (tmp_path / "sweep/3").mkdir()
    (tmp_path / "sweep/3/unfinished.json").touch()
    finished, unfinished = find_runs([tmp_path / "sweep", tmp_path / "sweep/2"])
    assert run_names([read_run(f) for f in finished]) == ["graph slope=1.5", "graph slope=0.5"]
    assert unfinished == [tmp_path / "sweep/3"]


def test_a_comparison_does_not_overwrite_a_run(study):
    run = study.run("m", [1] * 3)
    with pytest.raises(SettingError, match="would be overwritten"):
        compare([run], run)


def test_wide_tables_are_split_and_keep_every_cell():
    cells = [f"{number}.00 ± 1.00" for number in range(100, 120)]
    text = Table(
        "title", ["surface", *["a long name for a run " * 2] * 20], [["ilm", *cells]]
    ).text()
    assert max(map(len, text.splitlines())) <= 100
    assert all(cell in text for cell in cells)


def test_markup_in_names_stays_text():
    table = Table("t", ["run"], [["<b>a|b</b> _c_ d_e\n[f](g)"]])
    assert r"| \<b\>a\|b\</b\> \_c\_ d_e \[f\](g) |" in table.markdown()


def test_runs_that_share_no_point_show_their_coverage_and_no_figures(study, tmp_path):
    text = compare([study.run("good", [1] * 3), study.run("broken", [None] * 3)], tmp_path / "out")
    assert "broken failed on eye1.npy" in text
    assert "nan" not in text
    runs = pd.read_csv(tmp_path / "out/runs.csv")
    assert runs["coverage"].tolist() == [1, 0]
    assert runs["unsigned_um"].isna().all()
