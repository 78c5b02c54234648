"""EqGINO and the pieces that only it uses."""
