"""The check of a model's numeric settings."""

from octgraph.errors import SettingError


def check_range(least: float, most: float, **settings: float) -> None:
    """Raise `SettingError`, naming the first of `settings` that is out of range or NaN."""
    for name, value in settings.items():
        if not least <= value <= most:
            raise SettingError(f"{name} must lie from {least} to {most}, not {value}.")
