"""The two ways in which a command ends badly."""


class InputError(ValueError):
    """The input or the settings are wrong (exit status 2). The message names the cause and the fix."""


class WorkError(RuntimeError):
    """The input was accepted, but the work failed (exit status 1)."""
