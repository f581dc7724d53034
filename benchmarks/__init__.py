"""The speed comparison, `python -m benchmarks` in a checkout, and the measurements behind the manual."""
