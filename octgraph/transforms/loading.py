"""From files to tensors."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform

from octgraph.io.discovery import each_scan
from octgraph.io.facts import FACTS, parse_facts
from octgraph.io.labels.tracings import TracingFormat, check_tracing, read_tracing
from octgraph.io.manifest import read_manifest
from octgraph.io.reading import read
from octgraph.transforms.tensors import IMAGE, as_image, en_face, with_affine


def manifest_items(path: str | Path) -> list[dict[str, Any]]:
    """A manifest as items for MONAI's data sets: `image`, `label` if traced, and the columns."""
    items = []
    for entry in each_scan(read_manifest(path)):
        item: dict[str, Any] = {
            **entry.columns,
            "image": entry.address if entry.series else str(entry.path),
        }
        if tracings := entry.labels.get("surfaces"):
            item["label"] = [str(tracing) for tracing in tracings.values()]
        items.append(item)
    return items


class LoadScand(MapTransform):
    """Read a scan's path into an image `[1, y, z, x]`, in the file's own type of number.

    Facts such as `spacing_x_um` come from the file, then from the item, then from `facts`.
    """

    def __init__(
        self,
        keys: KeysCollection = "image",
        *,
        facts: Mapping[str, object] | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.facts = parse_facts(facts or {})

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        changed = dict(data)
        facts = {name: data[name] for name in FACTS if name in data} | self.facts
        for key in self.key_iterator(changed):
            changed[key] = as_image(read(data[key], **facts))
        return changed


class LoadTracingd(MapTransform):
    """Read a tracing's path into heights `[11, y, x]`. Several paths give the graders' mean."""

    def __init__(
        self,
        keys: KeysCollection = "label",
        *,
        image_key: str = "image",
        tracings: TracingFormat | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.image_key, self.tracings = image_key, tracings or TracingFormat()

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        changed = dict(data)
        image = with_affine(data[self.image_key], IMAGE)
        for key in self.key_iterator(changed):
            paths = [data[key]] if isinstance(data[key], str | Path) else data[key]
            graders = np.stack([self._read(Path(path), image.shape[1:]) for path in paths])
            changed[key] = en_face(torch.from_numpy(graders).nanmean(0).to(image.device), image)
        return changed

    def _read(self, path: Path, shape: Sequence[int]) -> Any:
        heights = read_tracing(path, shape, self.tracings)
        check_tracing(path, heights, depth=shape[1])
        return heights
