"""The tables and figures of a report, one module a topic."""
