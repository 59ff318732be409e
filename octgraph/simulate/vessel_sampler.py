"""Training examples for vessels: a dense raster of a random eye, from a random scanner."""

from dataclasses import replace

import numpy as np

from octgraph.scan import Eye, Region
from octgraph.simulate.eyes import pose_eye
from octgraph.simulate.fundus import log_uniform
from octgraph.simulate.sampler import obscure, random_diseases, random_optics
from octgraph.simulate.scanners import Scanner
from octgraph.simulate.vasculature import SimulatedVessels, Vasculature

# Micrometres between B-scans and between A-scans, as in the dense protocols on the market.
_PITCHES_UM = ((30, 30), (30, 30), (30, 30), (47, 12), (24, 24), (17, 17), (30, 12), (60, 12))
_FIELD_UM = 5600
_MOST_ASCANS = 40_000


def sample_vessels(seed: int) -> SimulatedVessels:
    """A macula or a disc, with random diseases, stripes and floaters, and its true vessels."""
    rng = np.random.default_rng([seed, 1])
    y_um, x_um = np.multiply(_PITCHES_UM[seed % len(_PITCHES_UM)], rng.uniform(0.9, 1.1)).tolist()
    field_um = min(_FIELD_UM, (_MOST_ASCANS * y_um * x_um) ** 0.5)
    z_um = log_uniform(rng, 2.8, 5)
    region: Region = "disc" if rng.random() < 0.3 else "macula"
    eye: Eye = "OD" if rng.random() < 0.5 else "OS"
    optics = random_optics(rng, averaged=rng.random() < 0.3)
    scanner = Scanner(
        shape=(round(field_um / y_um), round(1400 / z_um), round(field_um / x_um)),
        spacing_y_um=y_um,
        spacing_z_um=z_um,
        spacing_x_um=x_um,
        motion_um=rng.uniform(0, 25),
        optics=replace(optics, blur_x_um=min(optics.blur_x_um, 12)),
    )
    diseases = random_diseases(rng) if region == "macula" and rng.random() < 0.6 else []
    vasculature = Vasculature()
    tissue, image_rng = pose_eye(seed, scanner, diseases, eye, region, vessels=vasculature)
    obscure(tissue, rng, flicker=rng.uniform(0, 0.03))
    return vasculature.photograph(tissue, scanner, scanner.geometry(eye, region), image_rng)
