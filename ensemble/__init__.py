"""Combining members: `ensemble.fit`, `ensemble.predict` and `ensemble.export`."""
