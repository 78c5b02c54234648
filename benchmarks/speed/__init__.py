"""Time and peak memory of every public feature: ``python -m benchmarks.speed``."""
