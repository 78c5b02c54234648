"""Short assemblies of public parts."""
