"""Calling a model on transformed copies of its arguments, with no side effects."""
