"""The settings of a search (`schema`), and reading them from presets, TOML files and flags (`loading`)."""
