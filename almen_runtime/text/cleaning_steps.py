"""The names of the cleaning steps. The settings check them without importing NumPy."""

from functools import cache

from ..errors import InputError

CLEANING_STEPS = ("repeats", "contractions", "emoji", "lemmas", "lowercase")


@cache
def cleaning_steps(cleaning: str) -> tuple[str, ...]:
    """From "none", "all" or steps joined by "+", to the steps in the order in which they run."""
    named = {"all": CLEANING_STEPS, "none": ()}.get(cleaning, [step.strip() for step in cleaning.split("+")])
    for step in named:
        if step not in CLEANING_STEPS:
            raise InputError(
                f"{step!r} is no cleaning step; use none, all, or join with +: {', '.join(CLEANING_STEPS)}"
            )
    return tuple(step for step in CLEANING_STEPS if step in named)
