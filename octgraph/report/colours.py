"""The colours of every picture. They stay apart in colour blindness."""

from itertools import cycle

from octgraph.surfaces import SURFACES

# After Okabe and Ito, with no two neighbouring surfaces alike.
_ORANGE, _SKY, _YELLOW, _GREEN, _PINK = "#ff8a3d", "#56b4e9", "#f0e442", "#1fc99a", "#e58fc0"
SURFACE_COLOURS = dict(zip(SURFACES, cycle((_ORANGE, _SKY, _YELLOW, _PINK, _GREEN))))
OVERLAY_COLOURS = {"rim": _SKY, "cup": _ORANGE, "vessels": _PINK}
RAMP = (
    *("#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c"),
    *("#28ae80", "#5ec962", "#addc30", "#fde725"),
)
"""Viridis. It brightens steadily from thin to thick, so it reads without colour too."""
