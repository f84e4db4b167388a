"""Quick members: linear models on n-grams, and on the vectors of frozen encoders."""
