"""Running jobs on Ray Tune's workers."""
