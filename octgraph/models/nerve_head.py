"""Moved to `octgraph.disc.finding`."""

from octgraph.disc.finding import find_disc, segment_about_disc, with_region

__all__ = ["find_disc", "segment_about_disc", "with_region"]
