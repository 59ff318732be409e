"""The names of the macula's and the quality's measurements. Importing them does not load torch."""

from octgraph.measure.etdrs import SECTORS
from octgraph.surfaces import LAYERS

QUALITY = ("signal_to_noise", "usable_share")

ANNULUS = tuple(
    f"gcipl_annulus_{name}_um"
    for name in (
        *("mean", "minimum", "superior", "superonasal"),
        *("inferonasal", "inferior", "inferotemporal", "superotemporal"),
    )
)

MACULAR = (
    *(
        f"{layer}_{measure}"
        for layer in dict.fromkeys(("retina", *LAYERS))
        for measure in (*(f"{sector}_um" for sector in SECTORS), "volume_mm3", "scan_mean_um")
    ),
    *ANNULUS,
    "fovea_x_um",
    "fovea_y_um",
)
