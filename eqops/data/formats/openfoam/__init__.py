"""OpenFOAM case folders."""
