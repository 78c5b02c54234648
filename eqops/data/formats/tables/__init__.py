"""Text tables of points and of cases."""
