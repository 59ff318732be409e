import pickle
import shutil

import numpy as np
import pytest

from octgraph.errors import InputError, SettingError
from octgraph.io.manifest import ManifestError


def test_every_fault_is_listed_with_its_row(make_study):
    study = make_study("p1", "p2", "p3", "p4", "", "P1", "p7", "p8", "p9")
    (study.folder / "eye1b.npz").unlink()
    (study.folder / "eye2.npy").write_text("not a scan")
    np.savez(study.folder / "eye3a.npz", ilm=np.zeros((2, 9)))
    shutil.copy(study.folder / "eye1.npy", study.folder / "eye4.npy")
    study.rows[12]["surfaces"] = study.rows[13]["surfaces"] = ""
    study.rows[14]["spacing_z_um"] = "two"
    study.save_heights(study.folder / "eye9b.npz", study.truth * 2)
    study.write()

    with pytest.raises(ManifestError) as caught:
        study.cases()

    expected = {
        3: "eye1b.npz does not exist",
        4: "eye2.npy",
        6: "has the shape [2, 9]",
        8: "same image as eye1.npy",
        10: "subject cell is empty",
        12: "spelled p1 in row 2",
        14: "surfaces cell is empty",
        16: "spacing_z_um",
        19: "Heights are in voxels",
    }
    assert [fault.row for fault in caught.value.faults] == list(expected)
    for row, message in caught.value.faults:
        assert expected[row] in message


def test_reference_is_the_mean_of_the_graders_who_traced_each_point(study):
    partial = study.truth + 1
    partial[:, :, :4] = np.nan
    study.save_heights(study.folder / "eye1b.npz", partial)
    case = pickle.loads(pickle.dumps(study.cases()[0]))
    assert (case.read_reference().numpy() - study.truth)[0, 0].tolist() == [-1] * 4 + [0] * 6


def test_fingerprint_follows_content_and_not_names(study):
    before = [case.fingerprint for case in study.cases()]
    study.save_heights(study.folder / "eye1b.npz", study.truth)
    (study.folder / "eye2a.npz").rename(study.folder / "other.npz")
    study.rows[2]["surfaces"] = "other.npz"
    study.rows[4]["spacing_z_um"] = study.rows[5]["spacing_z_um"] = 3
    study.write()
    after = [case.fingerprint for case in study.cases()]
    assert [a == b for a, b in zip(before, after, strict=True)] == [False, True, False]


def test_without_subjects_each_scan_is_one_and_training_is_refused(make_study):
    study = make_study("", "")
    assert [case.subject for case in study.cases()] == ["eye1.npy", "eye2.npy"]
    with pytest.raises(InputError, match="names no subjects"):
        study.cases(need_subjects=True)


def test_scans_of_one_name_get_different_keys(study):
    (study.folder / "later").mkdir()
    (study.folder / "eye2.npy").rename(study.folder / "later" / "EYE1.npy")
    study.rows[2]["scan"] = study.rows[3]["scan"] = "later/EYE1.npy"
    study.write()
    assert len({case.key.casefold() for case in study.cases()}) == 3


@pytest.mark.parametrize(
    ("select", "subjects"),
    [
        ({"subject": "P1", "scan": None}, ["p1"]),
        ({"subject": ["p10", "p2"]}, ["p2", "p10"]),
        ({"subject": "p[1-5]"}, ["p1", "p2"]),
        ({"site": "north", "subject": "p1*"}, ["p1", "p10"]),
        ({"subject": 7}, ["7"]),
    ],
)
def test_selection(make_study, select, subjects):
    study = make_study("p1", "p2", "p10", "7")
    assert [case.subject for case in study.cases(select=select)] == subjects


def test_selecting_a_grader_drops_the_others_and_their_faults(study):
    (study.folder / "eye1a.npz").unlink()
    assert [list(case.read_labels()) for case in study.cases(select={"grader": "b"})] == [["b"]] * 3


@pytest.mark.parametrize(
    ("select", "message"),
    [
        ({"subject": ["p1", "p9"]}, "p9 matches no row. The column has p1, p2, p3"),
        ({"city": "x"}, "not a column"),
        ({"subject": "p2", "site": "north"}, "No scan matches"),
    ],
)
def test_selection_that_finds_nothing_is_refused(study, select, message):
    with pytest.raises(SettingError, match=message):
        study.cases(select=select)
