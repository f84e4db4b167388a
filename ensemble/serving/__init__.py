"""The HTTP server: its connections, its routes, and the queue that batches requests together."""
