"""The step of a recipe that makes a smooth guide from a surface."""

from dataclasses import dataclass

from octgraph.layers.recipe import Blend, Workspace
from octgraph.ops.curves import lower_envelope, smooth_curves
from octgraph.surfaces import Heights


@dataclass(frozen=True, kw_only=True)
class Smooth:
    """Fit a spline to `source` along each B-scan and across neighbouring ones.

    Attributes:
        into: The name of the result.
        length_um: The distance over which the spline can bend.
        lift_um: If given, the spline passes under bumps higher than this, such as drusen.
    """

    source: Blend
    into: str
    length_um: float
    lift_um: float | None = None

    def __call__(self, work: Workspace) -> dict[str, Heights]:
        # Shadows and the disc are bridged.
        geometry, weights = work.geometry, (2.5 * work.retina.clarity - 1.25).clamp(0, 1)
        heights, length = work[self.source], self.length_um / geometry.spacing_x_um
        if self.lift_um:
            heights = lower_envelope(heights, weights, length, self.lift_um / geometry.spacing_z_um)
        else:
            heights = smooth_curves(heights, weights, length)
        if geometry.bscan_step_um and self.length_um > geometry.bscan_step_um:
            heights = _smooth_across(heights, weights, self.length_um / geometry.bscan_step_um / 2)
        return {self.into: heights}


def _smooth_across(heights: Heights, weights: Heights, length: float) -> Heights:
    """Smooth along y, leaving each B-scan the depth and tilt that the eye's motion gave it."""
    smooth = smooth_curves(heights.T, weights.T, length).T
    return smooth + smooth_curves(heights - smooth, weights, heights.shape[1] / 2)
