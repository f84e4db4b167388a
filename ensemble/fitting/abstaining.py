"""A fit's promise of a precision, what it gives on test, and the test predictions under it."""

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.command import Notify
from ensemble.display.abstention import lost_rule_warning
from ensemble.kinds import ensemble_kind
from ensemble.members.pool import Pool
from ensemble.record import Promise
from ensemble.scoring.answered import answered
from tune_almen.store.ensembles import EnsembleFolder
from tune_almen.store.run import Run


def with_test(promise: Promise, pool: Pool, answers: Answers) -> Promise:
    if pool.test is None or pool.scored_test is None:
        return promise
    ties, is_answered = pool.ties["test"], ~promise.rule.abstains(ensemble_kind(pool.task), pool.task, answers)
    groups = np.arange(len(is_answered)) if ties.groups is None else ties.groups
    on_test = answered(pool.task, answers, is_answered, pool.test.labels, groups, ~ties.overlaps)
    return promise.model_copy(update={"test": on_test})


def warn_of_a_lost_rule(folder: EnsembleFolder, runs: list[Run], notify: Notify) -> None:
    """Before a fit without a rule takes the place of the one in this folder, or follows that of an older run."""
    if target := folder.min_precision():
        notify(
            "Warning: the earlier ensemble abstained where it was unsure, and this one answers every row. To keep "
            f"that, fit again with --min-precision {target:g}."
        )
    elif runs and (old := runs[0].inheritance) and old.min_precision:
        notify(lost_rule_warning("the run that it started from", "this one", runs[0].place, old.min_precision))
