"""The first part of an automatic search: the n-gram model, scouting each family of encoders, and probes."""

from itertools import chain

from almen_runtime.readout.kinds import readout_of
from search_spaces.schema import Probe
from tune_almen.long_texts import has_long_texts
from tune_almen.quick.encoder import FrozenEncoder
from tune_almen.quick.fitting import learning_order
from tune_almen.quick.ngrams import affords_letters
from tune_almen.quick.trees import can_have_trees
from tune_almen.tuning.strategies.automatic.costs import WITH_TREES, ngram_seconds
from tune_almen.tuning.strategies.automatic.shortlist import Candidate, Family
from tune_almen.tuning.strategies.automatic.state import SearchState
from tune_almen.tuning.strategies.automatic.survey import Survey
from tune_almen.tuning.strategies.quick_stage import QuickStage

_NGRAM_SHARE = 0.25
"""Of the budget. The n-gram model is only the floor, and most of the time must be left for encoders."""
_LEAST_NGRAM_ROWS = 1000
"""It always gets so many, and their length stands for that of all."""
_SCOUTING_SHARE = 0.2
"""Of the budget. Scouting makes no member, so it must leave most of the time to the family that wins."""
_TIMED_SCOUTING_SHARES = (0.04, 0.12)
"""The first rows also pay for warming up, so an encoder that seems too slow gets a second timing."""
_TIMED_SHARES = (0.2, 0.7)
"""After these shares of a probe's rows, their number is set again: for a wrong guess, then for a change of load."""


def limit_ngram_rows(state: SearchState) -> None:
    task = state.planner.task
    sample = task.train.take(learning_order(task)[:_LEAST_NGRAM_ROWS])
    sequences, _ = readout_of(task.info).ngram_sequences(sample)
    characters = sum(len(text) + 1 for text in chain(*sequences))
    work = {"letters": affords_letters(task.train), "passages": has_long_texts(task)}
    a_row = ngram_seconds(characters, state.planner.data.head.outputs, **work) / len(sample)
    if can_have_trees(task):
        a_row *= WITH_TREES
    rows = max(len(sample), int(_NGRAM_SHARE * state.seconds / a_row))
    if rows < len(task.train) and task.folds is None:
        state.decisions.ngram_rows = rows
        state.decide(f"Fit the n-gram model to {rows:,} of the train rows, for lack of time.")


class Prober:
    def __init__(self, state: SearchState, survey: Survey, quick: QuickStage) -> None:
        self._state, self._decisions, self._survey, self._quick = state, state.decisions, survey, quick
        self._policy, self._costs = survey.policy, survey.policy.costs

    def _encoder(self, candidate: Candidate) -> FrozenEncoder:
        windowing = self._survey.windowing(candidate)
        return self._quick.encoder(
            Probe(name=candidate.name, max_length=windowing.max_length, windows=windowing.windows)
        )

    def _observe(self, candidate: Candidate, encoder: FrozenEncoder) -> None:
        self._costs.observe(candidate, encoder.seconds, encoder.tokens, encoder.tokens_a_row)

    def scout(self) -> None:
        """Probe the smallest usable encoder of each family on one sample of train, if it could be afforded later."""
        state, decisions = self._state, self._decisions
        stop_at = state.seconds_left - _SCOUTING_SHARE * state.seconds
        for family in self._survey.families:
            if not any(each.name in decisions.scouted for each in family):
                self._scout_family(family, stop_at)
        if ranked := self._survey.ranked():
            best = ranked[0]
            kin = " and its larger kin" if len(best) > 1 else ""
            losses = ", ".join(f"{name} {loss:.3f}" for name, loss in decisions.scouted.items())
            state.decide(
                f"Favour {best[0].name}{kin}. The loss of a probe on "
                f"{decisions.scouting_rows:,} train rows, lower being better, was: {losses}."
            )

    def _scout_family(self, family: Family, stop_at: float) -> None:
        """Scouting is over when `stop_at` seconds are left, but one family is scouted even then."""
        state, decisions = self._state, self._decisions
        for candidate in family:
            rows = decisions.scouting_rows or self._policy.scouting_rows(candidate, state.seconds)
            seconds = self._costs.loading(candidate) + rows * self._costs.a_row(candidate)
            left = state.seconds_left
            if (decisions.scouted and left - seconds < stop_at) or not self._policy.probe_rows(candidate, left):
                return
            if self._survey.usable(candidate):
                encoder = self._encoder(candidate)
                if encoder.windowing.windows > 1 and not self._is_fast_enough(candidate, encoder, rows):
                    if decisions.scouted or not self._survey.read_less():
                        state.decide(
                            f"Leave out {candidate.name}, which reads these texts too slowly for the time left."
                        )
                        return
                    self._quick.free()
                    encoder = self._encoder(candidate)
                _, validation = encoder.best_depth(rows)
                decisions.scouting_rows, decisions.scouted[candidate.name] = rows, validation.loss
                self._observe(candidate, encoder)
                return

    def _is_fast_enough(self, candidate: Candidate, encoder: FrozenEncoder, rows: int) -> bool:
        """On long texts, scouting at a speed that was guessed wrongly could take the whole budget."""
        for share in _TIMED_SCOUTING_SHARES:
            encoder.first_rows(max(1, int(share * rows)))
            self._observe(candidate, encoder)
            if self._policy.probe_rows(candidate, self._state.seconds_left, encoder.known_rows):
                return True
        return False

    def probe(self, *, will_tune: bool) -> None:
        """Make probes for as long as the policy finds one worth its time."""
        state, decisions, policy = self._state, self._decisions, self._policy
        too_slow: list[str] = []
        while ranked := self._survey.ranked():
            probed, known = [each["name"] for each in decisions.probes] + too_slow, self._quick.known_rows()
            found = policy.next_probe(ranked, state.seconds_left, probed, known, will_tune=will_tune)
            if found is None:
                return
            candidate, seconds = found
            if not self._survey.usable(candidate):
                continue
            encoder = self._encoder(candidate)
            if not (rows := self._rows_in_time(candidate, encoder, seconds)):
                too_slow.append(candidate.name)
                continue
            reading = {key: value for key, value in encoder.windowing.setting.items() if key in Probe.model_fields}
            decisions.probes.append({"name": candidate.name, "rows": rows, **reading})
            some = f"{rows:,} of the train rows, as time allows" if rows < policy.train_rows else "all train rows"
            state.decide(f"Probe {candidate.name} on {some}.")
            self._quick.probe(Probe(**decisions.probes[-1]))
            self._observe(candidate, encoder)

    def _rows_in_time(self, candidate: Candidate, encoder: FrozenEncoder, seconds: float) -> int:
        """Encode some of the train rows, and so learn from the encoder's own speed how many there is time for."""
        self._state.notify(f"Encoding the train rows with {candidate.name}")
        budget = self._state.budget()
        stop_at = budget.seconds_left - seconds - self._costs.loading(candidate) / 2  # It has been read already.
        rows = self._policy.probe_rows(candidate, seconds, encoder.known_rows)
        for share in _TIMED_SHARES:
            encoder.first_rows(max(1, int(share * rows)))
            self._observe(candidate, encoder)
            in_time = self._policy.probe_rows(candidate, budget.seconds_left - stop_at, encoder.known_rows)
            # Having begun, a probe on the fewest rows is better than none, even if it runs over its share.
            late = self._policy.probe_rows(candidate, budget.seconds_left + (budget.slack or 0), encoder.known_rows)
            if not in_time and not late:
                return 0
            rows = in_time or max(encoder.known_rows, self._policy.least_probe_rows)
        return rows
