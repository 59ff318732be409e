"""The parts of `python -m benchmarks`. Each prints Markdown tables."""
