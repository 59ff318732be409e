"""Correcting lateral distances for the length of the eye."""

from dataclasses import replace

from octgraph.scan import Scan

STANDARD_LENGTH_MM = 24.46
"""The eye for which a Cirrus states its distances."""
_TO_PRINCIPAL_POINT_MM = 1.82
_LATERAL = ("spacing_x_um", "spacing_y_um")


def scaled_to_eye(
    scan: Scan, axial_length_mm: float, assumed_length_mm: float = STANDARD_LENGTH_MM
) -> Scan:
    """The scan with its lateral distances scaled by Bennett's formula. Depth is unchanged."""
    scale = (axial_length_mm - _TO_PRINCIPAL_POINT_MM) / (
        assumed_length_mm - _TO_PRINCIPAL_POINT_MM
    )
    geometry, localizer, positions = scan.geometry, scan.localizer, scan.positions_um
    how = f", times {scale:.4f} for an axial length of {axial_length_mm:g} mm"
    sources = {name: geometry.sources[name] + how for name in _LATERAL if name in geometry.sources}
    return replace(
        scan,
        geometry=replace(
            geometry,
            spacing_x_um=geometry.spacing_x_um * scale,
            spacing_y_um=geometry.spacing_y_um and geometry.spacing_y_um * scale,
            sources={**geometry.sources, **sources},
        ),
        positions_um=None if positions is None else positions * scale,
        localizer=localizer
        and replace(
            localizer,
            spacing_y_um=localizer.spacing_y_um * scale,
            spacing_x_um=localizer.spacing_x_um * scale,
        ),
    )
