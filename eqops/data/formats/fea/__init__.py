"""What finite element formats share, and Nastran."""
