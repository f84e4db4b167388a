"""Commands that measure the figures in docs/. Each runs as `python -m benchmarks.NAME`."""
