"""After a failure: the module where it starts, and the subgroup that still holds."""
