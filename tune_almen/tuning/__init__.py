"""Planning a search and scheduling it on Ray Tune."""
