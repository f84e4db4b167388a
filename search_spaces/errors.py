"""The errors that every function raises. They are defined in the runtime, since an export raises them too."""

from almen_runtime.errors import InputError, WorkError

__all__ = ["InputError", "WorkError"]
