"""Cases as a model's tensors: typed fields, their scaling, and the points that it sees."""
