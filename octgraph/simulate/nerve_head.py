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
    funnel = rng.uniform(-30, 200) * bell(away, 1200)
    # A tilted disc has one margin much deeper than the other.
    tilt = rng.normal(0, 90) * np.tanh((fundus.nasal - tissue.disc[0]) / radius) * bell(away, 2000)
    tissue.bm_depth_um += (funnel + tilt) * ramp(away, 3000, 1500)

    tissue.scale("gcl", "opl", 1 - rng.uniform(0, 0.35) * ramp(outside, 1800, 0))
    thickness["rnfl"] *= 1 + rng.uniform(0, 0.45) * ramp(outside, 1200, 0)

    # The layers taper toward the opening and fibres take their room, under a smooth rim.
    before = tissue.span_um("gcl", "deposit")
    tissue.scale("gcl", "myoid", np.sqrt(ramp(outside, 0, rng.uniform(200, 600))))
    crescent = max(0, rng.uniform(-300, 400)) * ramp(fundus.nasal - tissue.disc[0], 500, -700)
    bare = ramp(outside - crescent, 90, 0)
    tissue.scale("ez", "deposit", 1 - bare)
    thickness["rnfl"] += before - tissue.span_um("gcl", "deposit")
    sink = (rng.uniform(-60, 170) + 30 * fundus.noise(rng, 700)) * ramp(outside, 600, -400)
    thickness["rnfl"] += np.maximum(-sink, 0)
    tissue.drape(np.maximum(sink, 0), "rnfl", "onl")
    tissue.loss["rpe"] -= 0.3 * bare * ~inside
    tissue.scale("sattler", "haller", ramp(outside, -100, 500))

    # Round the opening the choroid is thin and the sclera can outshine the RPE.
    tissue.tint(
        "sattler", "sclera", rng.uniform(0.45, 0.8), rng.random() * ramp(outside, 1500, 100)
    )
    for name in ("sattler", "haller"):
        tissue.loss[name] *= ramp(outside, -100, 900)

    centre = (tissue.disc[0] - rng.uniform(0, 150), tissue.disc[1])
    cup = bell(fundus.distance(centre), radius * rng.uniform(0.3, 0.8), rng.uniform(2, 5))
    dip = rng.uniform(30, 700) * cup * ramp(outside, 100, -300)
    ilm = tissue.bm_depth_um - tissue.span_um("reflex", "bruch") + dip * inside
    tissue.drape(dip * ~inside, "rnfl", "rnfl")

    # Within the opening the fibres run along the beam, down to the lamina cribrosa.
    lamina = np.maximum(ilm + 70, tissue.bm_depth_um + rng.uniform(200, 400))
    tissue.scale("gcl", "haller", np.where(inside, 0.0, 1.0))
    thickness["rnfl"] = np.where(inside, lamina - ilm - thickness["reflex"], thickness["rnfl"])
    tissue.bm_depth_um = np.where(inside, lamina, tissue.bm_depth_um)
    tissue.tint("reflex", "rnfl", rng.uniform(0.45, 0.65), ramp(outside, 300, -150))
    streaks = 1 + 0.3 * fundus.noise(rng, 30)
    tissue.loss["rnfl"] += inside * rng.uniform(0.0005, 0.0025) * thickness["rnfl"] * streaks
    for name in slabs("rpe", "haller"):
        tissue.loss[name] *= ~inside
    tissue.tint("sclera", "sclera", rng.uniform(0.5, 0.9) * streaks, inside * cup)
