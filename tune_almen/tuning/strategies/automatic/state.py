"""An automatic search's decisions and its clock, and keeping both in the run."""

import math
import time
from dataclasses import asdict
from typing import Any

from almen_runtime.files.atomic import write_text
from almen_runtime.wording import duration
from search_spaces.schema import Space
from tune_almen.store.members import NGRAMS
from tune_almen.store.writer import RunWriter
from tune_almen.tuning.scheduling.budget import Budget
from tune_almen.tuning.strategies.automatic.decisions import Decisions, space_toml, with_defaults
from tune_almen.tuning.strategies.automatic.defaults import FEW_ROWS, THREADS_A_TRIAL, default_budget
from tune_almen.tuning.strategies.base import Setup

_LEAST_RESUMED_SECONDS = 60.0
"""A search that was interrupted at the end of its budget gets this long to finish what it had begun."""
_RETRY_SHARE = 0.5
"""A search that lacked some encoders, and spent less than this share of its budget, tries to get them again."""


class SearchState:
    def __init__(self, setup: Setup) -> None:
        asked, earlier, task = setup.space, setup.earlier, setup.planner.task
        self.planner, self.notify, self._began = setup.planner, setup.notify, setup.began
        self.writer: RunWriter | None = None
        """None until there is a run. The plan shows what was decided before that."""
        self.decisions = decisions = Decisions.of(earlier) if earlier else Decisions(0.0)
        self._spent_before = decisions.seconds
        self.earlier_trials = earlier.trials() if earlier else []
        self.has_ngrams = earlier is not None and bool(earlier.members(NGRAMS))

        budget = asked.search.time_budget or decisions.budget or default_budget(len(task.train))
        self.is_over = earlier is not None and earlier.finished and budget <= decisions.budget
        if self.is_over and decisions.skipped and decisions.seconds < _RETRY_SHARE * budget:
            self.is_over = False
        decisions.skipped = []
        if budget > decisions.budget:
            decisions.budget = budget
            if not (decisions.scouted or decisions.probes or decisions.backbones):  # There may be time to read more.
                decisions.max_length = None
            by_size = f"which suits {len(task.train):,} train rows. --time-budget sets another"
            self.decide(f"The budget is {duration(budget)}, {'as given' if asked.search.time_budget else by_size}.")
        if not earlier and task.folds is not None and asked.data.folds is None:
            cause = "so few rows make a noisy one" if len(task.train) < FEW_ROWS else "there is time for them"
            self.decide(f"Use {task.fold_count} folds in place of a dev split, since {cause}.")

        self.seconds = max(budget - self._spent_before, min(budget, _LEAST_RESUMED_SECONDS))
        """Of this command."""
        self.budget = Budget(self._began, self.seconds, 1, fits_trials=True)
        if earlier and not earlier.finished:  # With a hard stop, it might never finish scoring or a refit.
            self.budget.end = math.inf
        self._downloading = self._unpaid = 0.0
        resources = {"max_concurrent": self._trials_at_once(asked)}
        self.base = with_defaults(asked, data={"folds": task.fold_count}, resources=resources)
        """The space without what was decided."""

    def _trials_at_once(self, asked: Space) -> int:
        if self.planner.gpu:
            return self.planner.widest(asked).at_once
        cpus = sum(machine.cpus for machine in self.planner.machines)
        return max(1, cpus // (asked.resources.cpus_per_trial or THREADS_A_TRIAL))

    def put_off(self, seconds: float) -> None:
        """For work that the budget does not pay for."""
        self._unpaid += seconds
        self.budget.put_off(seconds)

    @property
    def seconds_left(self) -> float:
        """Downloads put off the end."""
        self.budget.put_off(self.planner.download_seconds - self._downloading)
        self._downloading = self.planner.download_seconds
        return self.budget.seconds_left

    @property
    def space(self) -> Space:
        return self.decisions.space(self.base)

    def decide(self, reason: str) -> None:
        self.decisions.reasons.append(reason)
        if self.writer is not None:
            self.notify(f"Decided   {reason}")
            self.store()

    def leave_out(self, encoder: str, cause: str) -> None:
        self.notify(f"Warning: {cause} The search goes on without it.")
        self.decisions.skipped.append(encoder)

    def store(self, **changes: Any) -> None:
        """`changes` are further keys of the run's record."""
        assert self.writer is not None
        spent = max(0.0, time.time() - self._began - self.planner.download_seconds - self._unpaid)
        self.decisions.seconds = round(self._spent_before + spent, 1)
        self.writer.update(**changes | {"automatic": asdict(self.decisions), "revisions": dict(self.planner.revisions)})
        write_text(self.writer.run.space_file, space_toml(self.space, self.writer.run.folder))
