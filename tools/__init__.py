"""Programs for working on tune-almen. They are not installed with it."""
