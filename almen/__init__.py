"""Text classifiers from labelled rows."""
