"""The HTTP server: its routes, and the queue that batches requests together."""
