"""SteerableGINO and the pieces that only it uses."""
