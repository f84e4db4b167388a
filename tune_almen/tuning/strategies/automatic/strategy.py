"""An automatic search from top to bottom: quick members, scouting, then fine-tuning in rounds.

What imports transformers is imported late, so that a refusal of the data need not wait for it.
"""

import sys
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain, islice
from typing import Any

from search_spaces.schema import Space
from tune_almen.store.writer import RunWriter
from tune_almen.tuning.jobs import Timing
from tune_almen.tuning.planning.feasibility import check_feasible
from tune_almen.tuning.planning.plan import Plan
from tune_almen.tuning.planning.resume import run_record
from tune_almen.tuning.scheduling.budget import Budget
from tune_almen.tuning.scheduling.trial_queue import TrialQueue
from tune_almen.tuning.strategies.automatic import rounds
from tune_almen.tuning.strategies.automatic.costs import RAY_SECONDS, default_folds
from tune_almen.tuning.strategies.automatic.decisions import with_shared_settings
from tune_almen.tuning.strategies.automatic.state import SearchState
from tune_almen.tuning.strategies.base import Setup
from tune_almen.tuning.strategies.grid_search import GridSearch

_TRAINING_SHARE = 0.7
"""About this much of a budget is left after the quick members."""


class AutomaticSearch(GridSearch):
    """A grid that it writes itself, and widens round by round."""

    estimate_needs_weights = False
    every_group_must_train = False

    @staticmethod
    def with_defaults(space: Space) -> Space:
        return with_shared_settings(space)

    @staticmethod
    def default_folds(rows: int) -> int:
        return default_folds(rows)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._state = SearchState(setup)

    @property
    def is_over(self) -> bool:
        return self._state.is_over

    def driver_threads(self) -> int:
        """Trials on CPUs are planned by the driver's speed, so the two must have the same threads."""
        widest = self.setup.planner.widest(self._state.base)
        return widest.cpus * widest.at_once if self.setup.planner.gpu else widest.cpus

    def plan(self) -> Plan:
        return self.setup.planner.plan(self._state.space)

    def forecast(self) -> Plan:
        """What it would fine-tune if the likeliest family wins, at the speed of a matrix product."""
        from tune_almen.tuning.strategies.automatic.selection import EncoderSelection
        from tune_almen.tuning.strategies.automatic.survey import Survey

        state, survey = self._state, Survey(self._state)
        selection, seconds = EncoderSelection(state, survey), _TRAINING_SHARE * state.seconds - RAY_SECONDS
        if not selection.is_made:
            names = ", ".join(family[0].name for family in survey.families) or "nothing"
            state.decide(f"Fit an n-gram model. Probe {names} on a sample, as time allows, and favour the best.")
            state.decide("If the first of them is the best, the rest will be about as follows.")
            selection.choose(survey.ranked() or survey.families, seconds)
            for table in selection.waiting(seconds):
                state.decide(selection.reason(table))
        return selection.plan(seconds)

    def record(self) -> dict[str, Any]:
        return {"automatic": asdict(self._state.decisions)}

    def estimate(self, plan: Plan, queue: TrialQueue) -> float:
        return 0.0 if self.is_over else self._state.seconds

    def before_trials(self, plan: Plan, writer: RunWriter) -> Plan:
        """Fit the quick members and choose the encoders, so far as an earlier command has not."""
        from tune_almen.tuning.strategies.automatic.probing import Prober, limit_ngram_rows
        from tune_almen.tuning.strategies.automatic.selection import EncoderSelection
        from tune_almen.tuning.strategies.automatic.survey import Survey
        from tune_almen.tuning.strategies.quick_stage import QuickStage

        state, planner = self._state, self.setup.planner
        quick = QuickStage(writer.run, plan.space, planner, self.setup.notify)
        state.writer, self._run = writer, writer.run
        if state.decisions.max_length is None and state.decisions.ngram_rows is None:
            limit_ngram_rows(state)
        state.store()
        quick.fit_all(state.space)

        survey = Survey(state)
        self._prober, self._selection = Prober(state, survey, quick), EncoderSelection(state, survey)
        if not self._selection.is_made:
            self._prober.scout()
            self._prober.probe(will_tune=True)
            self._selection.choose(survey.ranked(), state.seconds_left - RAY_SECONDS)
        quick.free()

        plan = self._selection.plan(state.seconds_left)
        self._budget = state.budget(plan.allocation.at_once)
        check_feasible(plan, planner.machines, writer.run.folder, writer.run)
        return plan

    def budget(self, plan: Plan) -> Budget:
        return self._budget

    def most_at_once(self, plan: Plan) -> int:
        """Each round is as wide as the cluster is at the time."""
        return self.setup.space.resources.max_concurrent or sys.maxsize

    def next_round(self, queue: TrialQueue, timings: dict[str, Timing], at_once: int) -> TrialQueue | None:
        """As many trials as run at once: first the encoders that have not begun, then further rates and seeds."""
        tables, seconds = self._state.decisions.backbones, self._budget.seconds_left
        if not timings:  # No trial has run, so Ray is still to be started.
            seconds -= RAY_SECONDS
        rounds.settle_lengths(tables, queue)

        def new_backbones() -> Iterator[str]:
            for table in self._selection.waiting(seconds):
                tables.append(table)
                yield self._selection.reason(table)

        additions = chain(new_backbones(), rounds.further_trials(tables, queue, timings, seconds))
        reasons = list(islice(additions, at_once))
        plan = self._store_plan()
        for reason in reasons:
            self._state.decide(reason)
        return TrialQueue(plan.groups, queue.metric, queue.all(), retry=False) if reasons else None

    def after_trials(self, queue: TrialQueue) -> None:
        """Time that is too short for another trial may do for another probe."""
        rounds.settle_lengths(self._state.decisions.backbones, queue)
        self._prober.probe(will_tune=False)
        self._store_plan()

    def save(self, writer: RunWriter, seconds: float) -> None:
        self._state.writer = writer
        self._state.store(seconds=seconds)

    def _store_plan(self) -> Plan:
        plan = self.plan()
        self._state.store(**run_record(plan, self._run.folder, self._run))
        return plan
