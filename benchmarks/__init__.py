"""Timings, accuracy comparisons, and the peers and baselines that they use."""
