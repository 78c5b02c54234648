"""Abaqus and CalculiX: input decks, their supports and loads, and .frd results."""
