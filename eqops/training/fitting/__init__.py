"""From settings and cases to a saved run, through Lightning."""
