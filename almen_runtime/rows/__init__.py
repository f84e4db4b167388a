"""From a table to rows: which column has which role, and reading their cells."""
