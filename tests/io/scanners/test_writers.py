import json
import re
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import torch

import octgraph
from octgraph.cli.main import main
from octgraph.errors import InputError, SettingError
from octgraph.io.labels.tracings import TracingFormat, read_tracing
from octgraph.simulate import Scanner, simulate_eye


def stairs(eye):
    """Surfaces one row apart, half a row under the eye's ILM, with one A-scan unseen."""
    heights = torch.tensor(eye.ilm + np.arange(11)[:, None, None] + 0.4, dtype=torch.float32)
    heights[1:, 3, 5] = torch.nan
    return octgraph.Surfaces(heights)


@pytest.mark.parametrize("kind", ["nii.gz", "mha", "nifti_depth_first", "nrrd_in_patient", "vol"])
def test_labels_lie_on_the_scan_in_itk(kind, save, make_eye, tmp_path):
    eye = make_eye()
    rows = np.arange(40)[:, None] - eye.ilm[:, None]
    painted = np.where((rows > 0) & (rows <= 10), rows, 0).astype(np.uint8)
    painted[3, :, 5] = 0
    path = save(kind, replace(eye, volume=20 * painted))
    labels, copy = octgraph.export(octgraph.read(path), stairs(eye), tmp_path / "out", "nifti")
    for file in [copy] if kind == "vol" else [copy, path]:
        image = sitk.ReadImage(file)
        # Resampling goes through physical space, as a viewer does.
        laid = sitk.Resample(sitk.ReadImage(labels), image, interpolator=sitk.sitkNearestNeighbor)
        np.testing.assert_array_equal(
            20 * sitk.GetArrayFromImage(laid), sitk.GetArrayFromImage(image)
        )
        assert sorted(image.GetSpacing()) == pytest.approx([0.0035, 0.0115, 0.126])
    np.testing.assert_array_equal(octgraph.read(copy).volume, 20 * painted)


@pytest.mark.parametrize("kind", ["nifti_depth_first", "nrrd_in_patient", "vol"])
def test_a_mask_on_the_scans_own_grid_is_not_mirrored(kind, save, make_eye, tmp_path):
    eye = make_eye()
    labels, _ = octgraph.export(octgraph.read(save(kind, eye)), stairs(eye), tmp_path, "nifti")
    ilm = read_tracing(labels, eye.volume.shape)[0]
    np.testing.assert_array_equal(ilm[:, 6:], eye.ilm[:, 6:] + 0.5)


def test_the_first_bscan_is_superior_in_itk(save, make_eye, tmp_path):
    eye = make_eye()
    labels, _ = octgraph.export(octgraph.read(save("vol", eye)), stairs(eye), tmp_path, "nifti")
    assert sitk.ReadImage(labels).TransformIndexToPhysicalPoint((2, 2, 2)) == pytest.approx(
        (0.023, 0.007, -0.252)
    )


def test_iowa_xml_is_read_back(save, make_eye, tmp_path):
    eye = make_eye(side="OS")
    (path,) = octgraph.export(octgraph.read(save("vol", eye)), stairs(eye), tmp_path, "iowa")
    expected = stairs(eye).heights.round()
    expected[:, 3, 5] = torch.nan
    np.testing.assert_array_equal(read_tracing(path, eye.volume.shape), expected)
    assert all(len(re.findall("<[a-z]", line)) <= 1 for line in path.read_text().splitlines())
    with pytest.raises(InputError, match="its scan needs"):
        read_tracing(path, (56, 40, 12), TracingFormat())


def test_infer_exports_and_keeps_an_edited_export(save, make_eye, tmp_path):
    scanner = Scanner(shape=(5, 200, 96), spacing_y_um=260, spacing_z_um=5, spacing_x_um=68)
    volume = simulate_eye(1, scanner=scanner)[0].volume.numpy()
    path = save("vol", make_eye(volume=volume, spacing=(260, 5, 68)))
    assert (
        main(["infer", str(path), "export=[iowa,nifti]", "model=graph", f"output={tmp_path / 'o'}"])
        == 0
    )
    (folder,) = (file.parent for file in tmp_path.glob("o/*/result.json"))
    assert len(json.loads((folder / "result.json").read_text())["exports"]) == 3
    ilm = np.load(folder / "surfaces.npz")["ilm"]
    iowa = read_tracing(folder / "scan_Surfaces_Iowa.xml", volume.shape)
    assert np.nanmax(abs(iowa[0] - ilm)) <= 0.5

    (folder / "labels.nii.gz").write_bytes(b"an hour's work")
    octgraph.analyse(path, "export=nifti", model="graph").save(folder)
    assert not (folder / "scan_Surfaces_Iowa.xml").exists()
    assert [file.read_bytes() for file in folder.glob("*_labels.nii.gz")] == [b"an hour's work"]
    assert sitk.ReadImage(folder / "labels.nii.gz").GetSize() == (96, 200, 5)


def test_an_unknown_export_is_refused_before_any_scan():
    with pytest.raises(SettingError, match="iowa and nifti"):
        octgraph.analyse("missing.vol", "export=nifty")
