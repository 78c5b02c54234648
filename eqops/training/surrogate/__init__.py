"""A trained run: its model, how it is opened, and how it predicts one case."""
