"""What the page is told about a scan, as JSON."""

import base64
from typing import Any

import numpy as np

from octgraph.corrections import RADIUS_LIMITS_UM, RADIUS_UM, Corrections
from octgraph.io.results import rounded
from octgraph.measure.etdrs import RADII_UM
from octgraph.report.bscans import central_bscan
from octgraph.report.maps import LAYERS, UNCERTAINTY_LIMITS_UM, sector_labels
from octgraph.report.pages import headlines
from octgraph.report.pictures import OVERLAY_COLOURS, RAMP, SURFACE_COLOURS
from octgraph.result import Result
from octgraph.surfaces import LAYERS as BORDERS
from octgraph.surfaces import SURFACES
from octgraph.viewer.library import Library, Tab
from octgraph.viewer.pictures import overlay_labels


def description(library: Library, name: str, tab: Tab) -> dict[str, Any]:
    """All that no correction changes."""
    corrections, result = tab.corrections, tab.corrections.found
    geometry, (count, depth, width) = result.scan.geometry, result.scan.volume.shape
    centre_x = result.grid_centre.x_um / geometry.spacing_x_um if result.grid_centre else width / 2
    step_um = geometry.bscan_step_um if count > 1 else None
    return {
        "name": name,
        "model": result.config.get("model_name"),
        "eye": geometry.eye,
        "pattern": geometry.pattern,
        "size": {"y": count, "z": depth, "x": width},
        "spacing": {"y": step_um, "z": geometry.spacing_z_um, "x": geometry.spacing_x_um},
        "start": {"y": min(central_bscan(result), count - 1), "x": min(int(centre_x), width - 1)},
        "window": tab.greys.window,
        "surfaces": [{"name": name, "colour": SURFACE_COLOURS[name]} for name in SURFACES],
        "layers": {
            layer: {
                "title": title,
                "limits": limits,
                "borders": [*map(SURFACES.index, BORDERS[layer])],
            }
            for layer, (title, limits) in LAYERS.items()
        },
        "colours": {**OVERLAY_COLOURS, "ramp": RAMP},
        "gridRadii": RADII_UM,
        "uncertaintyLimits": UNCERTAINTY_LIMITS_UM,
        "radius": {"value": RADIUS_UM, "min": RADIUS_LIMITS_UM[0], "max": RADIUS_LIMITS_UM[1]},
        "has": {
            "uncertainty": result.surfaces.uncertainty_um is not None,
            "disc": result.disc is not None,
            "vessels": result.vessels is not None,
            "photograph": result.photograph is not None,
            "raster": step_um is not None,
            "fovea": corrections.can_move_fovea,
            "margin": corrections.can_move_margin,
        },
        "comparisons": [
            "Automatic",
            *(["Scanner"] if result.scan.contours else []),
            *library.comparisons(result.scan),
        ],
        "progress": progress(corrections, result),
        "findings": findings(result if corrections.is_saved else corrections.result),
    }


def progress(corrections: Corrections, before: Result) -> dict[str, Any]:
    """The state of the corrections, with the B-scans whose heights differ from `before`."""
    found = corrections.found
    old, new = (each.surfaces.heights.float().numpy(force=True) for each in (before, found))
    (changed,) = np.nonzero((old.view(np.int32) != new.view(np.int32)).any(axis=(0, 2)))
    first, end = (int(changed[0]), int(changed[-1]) + 1) if len(changed) else (0, 0)
    return {
        "revision": corrections.revision,
        "edits": [edit._asdict() for edit in found.edits],
        "canUndo": corrections.can_undo,
        "canRedo": corrections.can_redo,
        "isSaved": corrections.is_saved,
        "firstBscan": first,
        "heights": base64.b64encode(new[:, first:end].tobytes()).decode(),
        "labels": None
        if found.disc is before.disc
        else base64.b64encode(overlay_labels(found)).decode(),
    }


def findings(result: Result) -> dict[str, Any]:
    """What was measured."""
    profile = result.rnfl_profile_um
    return {
        "status": result.status,
        "reasons": result.reasons,
        "headlines": headlines(rounded(result.measurements)),
        "gridCentre": result.grid_centre and result.grid_centre._asdict(),
        "sectors": {layer: sector_labels(result, layer) for layer in LAYERS},
        "circle": _circle(result) if profile is not None else None,
    }


def _circle(result: Result) -> dict[str, float] | None:
    """Where the RNFL was measured in a raster, in µm."""
    geometry = result.scan.geometry
    if not (result.disc and result.disc.opening is not None and geometry.bscan_step_um):
        return None
    y, _, x = result.disc.opening.mean(0).tolist()
    radius_um = result.measurements["rnfl_circle_diameter_um"] / 2
    return {"y": y * geometry.bscan_step_um, "x": x * geometry.spacing_x_um, "radius": radius_um}
