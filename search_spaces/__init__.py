"""The schema of a search space (`schema`), and reading presets and TOML files (`loading`)."""
