"""Training one small student on what an ensemble answers."""
