"""What is made of predictions: forces, summaries, files, errors and pictures."""
