"""Models to compare with. They are not part of the installed package."""
