"""The disc's part of a result folder: `disc.npz`, and two entries of `result.json`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from octgraph.io.labels.disc import read_disc_labels
from octgraph.io.npz import npz_bytes
from octgraph.io.record import DISC_FILE
from octgraph.optic_disc import Disc
from octgraph.result import Result


def disc_files(result: Result) -> dict[str, bytes]:
    """The masks, if a disc was outlined."""
    if result.disc is None:
        return {}
    disc, cup = (mask.numpy(force=True) for mask in (result.disc.disc, result.disc.cup))
    return {DISC_FILE: npz_bytes({"disc": disc, "cup": cup}, compressed=True)}


def disc_record(result: Result) -> dict[str, Any]:
    """The opening's points and the TSNIT profile, each None if there is none."""
    disc, profile = result.disc, result.rnfl_profile_um
    record: dict[str, Any] = {"opening": None, "rnfl_profile_um": None}
    if disc is not None and disc.opening is not None:
        record["opening"] = {
            "points_yzx": disc.opening.tolist(),
            "seen": disc.seen,
            "bare": disc.bare,
        }
    if profile is not None:
        record["rnfl_profile_um"] = [
            None if np.isnan(um) else round(float(um), 2) for um in profile
        ]
    return record


def read_disc(folder: Path, record: Mapping[str, Any]) -> Disc | None:
    """The disc that was saved in `folder`, whose `result.json` is `record`."""
    if not (opening := record["opening"]):
        return None
    masks = Disc.from_labels(torch.from_numpy(read_disc_labels(folder / DISC_FILE)))
    return Disc(
        masks.disc,
        masks.cup,
        torch.tensor(opening["points_yzx"]),
        opening["seen"],
        opening.get("bare", 0.0),
    )
