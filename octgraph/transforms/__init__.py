"""MONAI dictionary transforms over octgraph's methods. Importing them imports MONAI."""

from octgraph.transforms.appearance import RandBlurd, RandContrastd, RandShadowd, RandSpeckled
from octgraph.transforms.augmentation import RandFunctiond
from octgraph.transforms.warps import RandBendd, RandCropd, RandMirrord

__all__ = [
    "RandBendd",
    "RandBlurd",
    "RandContrastd",
    "RandCropd",
    "RandFunctiond",
    "RandMirrord",
    "RandShadowd",
    "RandSpeckled",
]
