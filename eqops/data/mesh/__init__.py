"""The geometry of meshes: areas, normals, added points and forces."""
