"""Measuring equivariance errors, and telling them from rounding."""
