"""An automatic search from top to bottom: quick members, scouting, then fine-tuning in rounds."""

from collections.abc import Iterator
from itertools import chain, islice

from tune_almen.store.writer import RunWriter
from tune_almen.tuning.jobs import Timing
from tune_almen.tuning.planning.plan import Plan
from tune_almen.tuning.planning.resume import run_record
from tune_almen.tuning.scheduling.trial_queue import TrialQueue
from tune_almen.tuning.strategies.automatic import rounds
from tune_almen.tuning.strategies.automatic.costs import RAY_SECONDS
from tune_almen.tuning.strategies.automatic.probing import Prober, limit_ngram_rows
from tune_almen.tuning.strategies.automatic.selection import Lineup
from tune_almen.tuning.strategies.automatic.state import Journal
from tune_almen.tuning.strategies.automatic.survey import Survey
from tune_almen.tuning.strategies.quick_stage import QuickStage

_TRAINING_SHARE = 0.7
"""About this much of a budget is left after the quick members."""


def forecast(journal: Journal) -> Plan:
    """For a dry run: what it would fine-tune if the likeliest family wins, at the speed of a matrix product."""
    survey, seconds = Survey(journal), _TRAINING_SHARE * journal.seconds - RAY_SECONDS
    lineup = Lineup(journal, survey)
    if journal.decisions.lineup is None:
        names = ", ".join(family[0].name for family in survey.families) or "nothing"
        journal.decide(f"Fit an n-gram model. Probe {names} on a sample, as time allows, and favour the best.")
        journal.decide("If the first of them is the best, the rest will be about as follows.")
        lineup.choose(survey.ranked() or survey.families, seconds)
        for table in lineup.waiting(seconds):
            journal.decide(lineup.reason(table))
    return _plan_with(journal, lineup, seconds)


def _plan_with(journal: Journal, lineup: Lineup, seconds: float) -> Plan:
    tables = [*journal.decisions.backbones, *lineup.waiting(seconds)]
    return journal.planner.plan(journal.decisions.space(journal.base, tables))


class AutomaticSearch:
    def __init__(self, journal: Journal, writer: RunWriter, quick: QuickStage) -> None:
        """It fits the quick members and chooses the lineup, so far as an earlier command has not."""
        self._journal, decisions, journal.writer = journal, journal.decisions, writer
        self._run = writer.run
        if decisions.max_length is None and decisions.ngram_rows is None:
            limit_ngram_rows(journal)
        journal.store()
        quick.fit_all(journal.space)
        survey = Survey(journal)
        self._prober, self._lineup = Prober(journal, survey, quick), Lineup(journal, survey)
        if decisions.lineup is None:
            self._prober.scout()
            self._prober.probe(will_tune=True)
            self._lineup.choose(survey.ranked(), journal.budget().seconds_left - RAY_SECONDS)
        quick.free()
        self.plan = _plan_with(journal, self._lineup, journal.budget().seconds_left)
        """With every encoder that the rounds may come to fine-tune, since the workers get the data only once."""
        self.budget = journal.budget(self.plan.allocation.at_once)

    def more(self, queue: TrialQueue, timings: dict[str, Timing], at_once: int) -> TrialQueue | None:
        """The next round, of as many trials as run at once."""
        journal, tables = self._journal, self._journal.decisions.backbones
        seconds = self.budget.seconds_left - RAY_SECONDS * (not timings)
        rounds.settle_lengths(tables, queue)

        def new_backbones() -> Iterator[str]:
            for table in self._lineup.waiting(seconds):
                tables.append(table)
                yield self._lineup.reason(table)

        trials = chain(new_backbones(), rounds.further_trials(tables, queue, timings, seconds))
        reasons = list(islice(trials, at_once))
        plan = self._store_plan()
        for reason in reasons:
            journal.decide(reason)
        return TrialQueue(plan.groups, queue.metric, queue.all(), retry=False) if reasons else None

    def _store_plan(self) -> Plan:
        plan = self._journal.planner.plan(self._journal.space)
        self._journal.store(**run_record(plan, self._run.folder, self._run))
        return plan

    def finish(self, queue: TrialQueue) -> None:
        """Time that is too short for another trial may do for another probe."""
        rounds.settle_lengths(self._journal.decisions.backbones, queue)
        self._prober.probe(will_tune=False)
        self._store_plan()
