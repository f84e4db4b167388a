"""Turning the pieces that the policy chooses into jobs and trials, and saying why."""

import time
from collections.abc import Sequence
from dataclasses import replace

from almen_runtime.wording import counted, duration
from search_spaces.schema import Probe
from tune_almen.formatting import show_rate
from tune_almen.quick.ngram_costs import ngram_rows_within
from tune_almen.store.trials import Trial
from tune_almen.tuning.jobs import EncoderJob, Finding, Pace, QuickJob
from tune_almen.tuning.strategies.automatic import recipes
from tune_almen.tuning.strategies.automatic.pieces import Piece
from tune_almen.tuning.strategies.automatic.state import SearchState
from tune_almen.tuning.strategies.automatic.survey import Survey
from tune_almen.tuning.strategies.quick_jobs import ngram_jobs, probe_job

_NGRAM_SHARE = 0.25
"""Of the budget, for the first n-gram model. It is completed later, if it was cut short and there is time."""
_FILLS, _MOST_GROWTH = 0.9, 2
"""A piece that takes this share of the time left gets all of it, and may go on to so many times its rows."""
_MOST_ROWS_KEPT = 0.7
"""Undersampling loses rows, which is worth it only if no more than this share of them is left."""


def first_piece(state: SearchState) -> Piece:
    task, decisions = state.planner.task, state.decisions
    if not state.has_ngrams:
        decisions.ngram_rows = ngram_rows_within(task, _NGRAM_SHARE * state.seconds)
        if decisions.ngram_rows:
            state.decide(f"Fit the n-gram model to {decisions.ngram_rows:,} of the train rows at first.")
    return Piece("n-grams", rows=decisions.ngram_rows or len(task.train))


class Work:
    def __init__(self, state: SearchState, survey: Survey) -> None:
        self._state, self._survey, self._decisions = state, survey, state.decisions

    def _most_rows(self, piece: Piece) -> int:
        if self._survey.costs.of(piece) < _FILLS * self._state.seconds_left or piece.method == "scout":
            return piece.rows
        return min(self._survey.options().most_rows(piece), int(_MOST_GROWTH * piece.rows))

    def _least_rows(self, piece: Piece) -> int:
        """A probe that has begun may fall short: half the rows cost it less than a weaker encoder would."""
        least = self._survey.options().least_rows(piece)
        return least // 2 if piece.method == "probe" and self._survey.costs.folds == 1 else least

    def _probe(self, piece: Piece, rows: int) -> Probe:
        windowing = self._survey.windowing(piece.encoder)
        windows = windowing.windows if windowing.windows > 1 else None
        return Probe(name=piece.encoder.name, rows=rows, max_length=windowing.max_length, windows=windows)

    def quick_jobs(self, piece: Piece) -> Sequence[QuickJob]:
        state, costs = self._state, self._survey.costs
        if piece.method == "n-grams":
            return ngram_jobs(state.planner.task, piece.rows)
        job = probe_job(self._probe(piece, self._most_rows(piece)), state.planner)
        had = max((each["rows"] for each in self._decisions.probes if each["name"] == piece.encoder.name), default=0)
        pace = Pace(
            end=time.time() + state.seconds_left,
            slack=state.budget.slack or 0,
            seconds_a_row=costs.encoding_a_row(piece.encoder),
            fitting_seconds=costs.fitting(piece),
            scored_rows=costs.scored_rows(piece),
            least_rows=max(had + 1, self._least_rows(piece)),
        )
        if piece.method == "scout":
            return [replace(job, name=f"{job.name}-on-a-sample", pace=pace, is_scouting=True)]
        return [replace(job, pace=pace)]

    def record(self, piece: Piece, job: QuickJob, finding: Finding) -> None:
        """So that a resumed search knows of it, and the run's space repeats it."""
        decisions, name = self._decisions, piece.encoder.name
        if not isinstance(job, EncoderJob):
            decisions.ngram_rows = piece.rows if piece.rows < len(self._state.planner.task.train) else None
        elif finding.loss is not None:
            decisions.scouted[name], decisions.scouting_rows = finding.loss, finding.rows
        elif finding.rows:
            others = [each for each in decisions.probes if each["name"] != name]
            decisions.probes = [*others, self._probe(piece, finding.rows).model_dump(exclude_none=True)]

    def add_trial(self, piece: Piece, trials: Sequence[Trial]) -> None:
        """A longer training takes the place of its encoder's table. Its trials compete with the earlier ones."""
        tables, name = self._decisions.backbones, piece.encoder.name
        old = next((table for table in tables if table["name"] == name), None)
        if old and piece.seed > 1:
            old["seeds"].append(piece.seed)
        elif old and piece.rate:
            old["learning_rate"].append(recipes.learning_rate(piece))
        else:
            table: recipes.Table = self._table(piece) | {"seeds": old["seeds"] if old else [1]}
            while recipes.trials_of(table, trials):
                table["warmup_steps"] += 1
            self._decisions.backbones = [*(each for each in tables if each is not old), table]

    def _table(self, piece: Piece) -> recipes.Table:
        costs = self._survey.costs
        return {
            "name": piece.encoder.name,
            **self._survey.windowing(piece.encoder).setting,
            **recipes.setting_for(piece, self._most_rows(piece)),
            "sampling": recipes.sampling_for(piece, costs) if self._has_rare_class() else "none",
            "evaluations": recipes.evaluations_for(piece, costs),
        }

    def _has_rare_class(self) -> bool:
        """Whose threshold the ensemble will fit."""
        task = self._state.planner.task
        if task.info.positive is None or task.info.metric == "accuracy":
            return False
        return self._state.planner.data.epoch_rows("under") < _MOST_ROWS_KEPT * len(task.train)

    def in_words(self, piece: Piece) -> str:
        name, all_rows = piece.encoder.name, len(self._state.planner.task.train)
        rows = "all train rows" if piece.rows >= all_rows else f"{piece.rows:,} train rows"
        frozen = f", with its lowest {counted(piece.encoder.layers // 2, 'layer')} frozen" if piece.is_frozen else ""
        if piece.seed > 1:
            tuning = f"Fine-tune {name} with the seed {piece.seed} too"
        elif piece.rate:
            tuning = f"Fine-tune {name} at the rate {show_rate(recipes.learning_rate(piece))} too"
        else:
            tuning = f"Fine-tune {name} for {piece.rows / all_rows:.2g} epochs{frozen}"
        doing = {
            "n-grams": f"Fit the n-gram model again, to {rows}",
            "scout": f"Try a probe on {name} on {rows}, to see how its family suits the task",
            "probe": f"Probe {name} on {rows}",
            "tune": tuning,
        }
        return f"{doing[piece.method]}, in about {duration(self._survey.costs.of(piece))}."
