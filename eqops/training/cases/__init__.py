"""Finding, reading and checking cases, and splitting them for validation."""
