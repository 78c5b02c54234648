"""Errors of trained models, and checks of the problems that they are trained on."""
