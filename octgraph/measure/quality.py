"""Reasons why a person should look at a result before using it."""

from collections.abc import Iterator

import numpy as np

from octgraph.measure.thickness import Map
from octgraph.scan import Geometry

_MOST_UNSEEN = 0.1
_MEDIAN_RETINA_UM = (150, 600)


def doubts(retina_um: Map, geometry: Geometry) -> Iterator[str]:
    """What is suspicious about a scan whose retina has this thickness."""
    seen = retina_um[np.isfinite(retina_um)]
    unseen = 1 - seen.size / retina_um.size
    if geometry.region == "disc":
        yield "The layer models are made for the macula, so check the surfaces near the disc."
    elif unseen > _MOST_UNSEEN:
        yield f"The retina cannot be seen in {100 * unseen:.0f} % of the A-scans."
    if seen.size and not _MEDIAN_RETINA_UM[0] < (median := np.median(seen)) < _MEDIAN_RETINA_UM[1]:
        yield (
            f"The retina's median thickness, {median:.0f} µm, is very unusual. "
            "Check the surfaces and spacing_z_um."
        )
