"""Leaving out members that could only do harm: those with non-finite logits, and those that learnt nothing."""

from collections.abc import Callable

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from ensemble.members.pool import Pool, some_ids
from ensemble.methods.calibration import Objective
from tune_almen.kinds import kind_of
from tune_almen.store.members import QUICK, Logits

LARGEST_LOGIT = 1e15
"""Only a model that has diverged gives larger ones, and their squares would overflow float32."""
LEAST_SKILL = 0.1
"""Skill is how far a member lowers the loss of guessing. Under this share of the best one's, it is near chance."""


def screened(
    pool: Pool, objective: Objective, why_useless: Callable[[Array, Array, Objective], str | None], notify: Notify
) -> Pool:
    broken = {}
    for split, rows in pool.splits.items():
        for index, faulty in enumerate(_faulty_rows(rows)):
            if faulty.any() and index not in broken:
                ids = some_ids([rows.ids[row] for row in np.flatnonzero(faulty)])
                broken[index] = f"its {split} logits are not finite at {ids}"
    if len(broken) == len(pool.origins):
        raise InputError(f"No member can be used. For {pool.origins[0].name}, {broken[0]}. Give other members.")
    pool = pool.without(broken)

    dev = pool.scored_dev
    faults = (why_useless(logits, dev.known_labels, objective) for logits in dev.values)
    collapsed = {index: fault for index, fault in enumerate(faults) if fault}
    if len(collapsed) == len(pool.origins):
        notify(
            f"Warning: no member has learnt the task ({pool.origins[0].name}: {collapsed[0]}). "
            "All are kept, but expect little of the ensemble."
        )
    else:
        pool = pool.without(collapsed)
    if any(origin.kind in QUICK for origin in pool.origins):
        pool = pool.without(_near_chance(pool, objective))
    for member in pool.left_out:
        notify(f"Warning: {member.name} is left out: {member.reason}.")
    return pool


def _near_chance(pool: Pool, objective: Objective) -> dict[int, str]:
    """Asked only where the search added members by itself, so that a pool of the user's own choosing stays whole."""
    labels, first = pool.scored_dev.known_labels, pool.scored_dev.values[0]

    def loss(logits: Array) -> float:
        return float(objective.row_losses(objective.calibrate(logits, labels).answers(logits), labels).mean())

    guesses = np.where(first > -np.inf, kind_of(pool.task).baseline(pool.task, labels, len(labels)), first)
    skills = loss(guesses) - np.array([loss(logits) for logits in pool.scored_dev.values])
    weak = np.flatnonzero((skills < LEAST_SKILL * skills.max()) & (skills.max() > 0))
    return {int(index): "it is near chance on dev, beside the best member" for index in weak}


def _faulty_rows(rows: Logits) -> Array:
    """Members by rows. Minus infinity marks an absent option, and is right only where all members have it."""
    usable = np.abs(rows.values) < LARGEST_LOGIT
    present = usable.any(axis=0)
    is_right = np.where(present, usable, rows.values == -np.inf)
    return ~is_right.all(axis=-1) | (present.sum(axis=-1) < min(2, present.shape[-1]))
