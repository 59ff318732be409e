"""The optic nerve head: its surfaces, opening, cup and rim."""
