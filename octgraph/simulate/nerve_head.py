"""A simple optic nerve head: an opening in Bruch's membrane, a rim of fibres and a cup."""

import numpy as np
from numpy.random import Generator

from octgraph.simulate.fundus import bell, ramp
from octgraph.simulate.tissue import Tissue, slabs


def add_nerve_head(tissue: Tissue, rng: Generator) -> None:
    fundus, thickness = tissue.fundus, tissue.thickness_um
    radius = rng.uniform(700, 1000)
    away = fundus.distance(tissue.disc, oval=rng.uniform(0.85, 1.0))
    if away.min() > 3000:
        return
    outside = away - radius + 25 * fundus.noise(rng, 300)
    inside = tissue.in_disc = outside < 0
    tissue.bm_depth_um += rng.uniform(-30, 150) * bell(away, 1200) * ramp(away, 3000, 2000)

    # The layers taper toward the opening, and fibres take most of their room.
    before = tissue.span_um("gcl", "myoid")
    tissue.scale("gcl", "myoid", np.sqrt(ramp(outside, 0, rng.uniform(200, 600))))
    thickness["rnfl"] += rng.uniform(0.4, 1.0) * (before - tissue.span_um("gcl", "myoid"))
    crescent = max(0, rng.uniform(-300, 400)) * ramp(fundus.nasal - tissue.disc[0], 500, -700)
    bare = ramp(outside - crescent, 90, 0)
    tissue.scale("ez", "rpe", 1 - bare)
    tissue.loss["rpe"] -= 0.3 * bare * ~inside
    tissue.scale("sattler", "haller", ramp(outside, -100, 500))

    centre = (tissue.disc[0] - rng.uniform(0, 150), tissue.disc[1])
    cup = bell(fundus.distance(centre), radius * rng.uniform(0.3, 0.8), rng.uniform(2, 5))
    dip = rng.uniform(100, 750) * cup * ramp(outside, 200, -200)
    tissue.drape(dip * ~inside, "rnfl", "rnfl")
    ilm = tissue.bm_depth_um - tissue.span_um("reflex", "bruch") + dip

    # Within the opening the fibres run along the beam, down to the lamina cribrosa.
    lamina = np.maximum(ilm + 70, tissue.bm_depth_um + rng.uniform(200, 400))
    tissue.scale("gcl", "haller", 1.0 * ~inside)
    thickness["rnfl"] = np.where(inside, lamina - ilm - thickness["reflex"], thickness["rnfl"])
    tissue.bm_depth_um = np.where(inside, lamina, tissue.bm_depth_um)
    tissue.tint("reflex", "rnfl", rng.uniform(0.45, 0.65), ramp(outside, 300, -150))
    streaks = 1 + 0.3 * fundus.noise(rng, 30)
    tissue.loss["rnfl"] += inside * rng.uniform(0.0008, 0.003) * thickness["rnfl"] * streaks
    for name in slabs("rpe", "haller"):
        tissue.loss[name] *= ~inside
    tissue.tint("sclera", "sclera", rng.uniform(0.5, 0.9) * streaks, inside * cup)
