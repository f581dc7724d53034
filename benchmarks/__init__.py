"""The PyTorch baseline and the speed comparison. Run `python -m benchmarks` in a checkout."""
