"""Seeded eyes with known surfaces, as any scanner would see them."""

from octgraph.simulate.eyes import simulate_eye, true_fovea
from octgraph.simulate.scanners import SCANNERS, Optics, Scanner

__all__ = ["SCANNERS", "Optics", "Scanner", "simulate_eye", "true_fovea"]
