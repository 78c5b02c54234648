"""VTK's data sets and files, and the formats that VTK reads for us."""
