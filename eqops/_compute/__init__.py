"""Dense and sparse products, recomputation and constants."""
