"""Work on texts alone: cleaning, words, n-grams, tokenizers and truncation."""
