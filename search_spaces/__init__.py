"""The settings of a search (`schema`), and reading them from presets, TOML files and flags (`loading`)."""

from search_spaces.errors import InputError, WorkError
from search_spaces.paths import Place, user_path

__all__ = ["InputError", "Place", "WorkError", "user_path"]
