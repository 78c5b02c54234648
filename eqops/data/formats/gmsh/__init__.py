"""Gmsh's meshes and results."""
