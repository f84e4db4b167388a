"""Finding what would make a score look better than it is: repeats, groups, drift, and labels in the text."""
