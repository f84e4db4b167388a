"""The first part of an automatic search: the n-gram model, scouting each family of encoders, and probes."""

from itertools import chain

from almen_runtime.readout.kinds import readout_of
from almen_runtime.text.ngrams import LONGEST_TEXT
from tune_almen.quick.encoder import FrozenEncoder
from tune_almen.quick.fitting import learning_order
from tune_almen.tuning.strategies.automatic.costs import ngram_seconds
from tune_almen.tuning.strategies.automatic.shortlist import Candidate
from tune_almen.tuning.strategies.automatic.state import Journal
from tune_almen.tuning.strategies.automatic.survey import Survey
from tune_almen.tuning.strategies.quick_stage import QuickStage

# Shares of the budget.
_NGRAM_SHARE, _SCOUTING_SHARE = 0.25, 0.2
_TIMED_SHARES = (0.2, 0.7)


def limit_ngram_rows(journal: Journal) -> None:
    task = journal.planner.task
    sample = task.train.take(learning_order(task)[:1000])
    characters = sum(
        min(len(text), LONGEST_TEXT) + 1 for text in chain(*readout_of(task.info).ngram_sequences(sample)[0])
    )
    a_row = ngram_seconds(characters, journal.planner.data.head.outputs) / len(sample)
    rows = max(len(sample), int(_NGRAM_SHARE * journal.seconds / a_row))
    if rows < len(task.train) and task.folds is None:
        journal.decisions.ngram_rows = rows
        journal.decide(f"Fit the n-gram model to {rows:,} of the train rows, for lack of time.")


class Prober:
    def __init__(self, journal: Journal, survey: Survey, quick: QuickStage) -> None:
        self._journal, self._decisions, self._survey, self._quick = journal, journal.decisions, survey, quick
        self._policy, self._costs = survey.policy, survey.policy.costs

    def _observe(self, candidate: Candidate, encoder: FrozenEncoder) -> None:
        self._costs.observe(candidate, encoder.seconds, encoder.tokens, encoder.tokens_a_row)

    def scout(self) -> None:
        """Probe the smallest usable encoder of each family on one sample of train, if it could be afforded later."""
        journal, decisions = self._journal, self._decisions
        stop_at = journal.budget().seconds_left - _SCOUTING_SHARE * journal.seconds
        for family in self._survey.families:
            for candidate in () if any(each.name in decisions.scouted for each in family) else family:
                rows = decisions.scouting_rows or self._policy.scouting_rows(candidate, journal.seconds)
                seconds, left = (
                    self._costs.loading(candidate) + rows * self._costs.a_row(candidate),
                    journal.budget().seconds_left,
                )
                if (decisions.scouted and left - seconds < stop_at) or not self._policy.probe_rows(candidate, left):
                    break
                if self._survey.usable(candidate):
                    encoder = self._quick.encoder(candidate.name, decisions.max_length)
                    decisions.scouting_rows, decisions.scouted[candidate.name] = rows, encoder.best_depth(rows)[1].loss
                    self._observe(candidate, encoder)
                    break
        if ranked := self._survey.ranked():
            losses = ", ".join(f"{name} {loss:.3f}" for name, loss in decisions.scouted.items())
            journal.decide(
                f"Favour {ranked[0][0].name}{' and its larger kin' * (len(ranked[0]) > 1)}. The loss of a probe on "
                f"{decisions.scouting_rows:,} train rows, lower being better, was: {losses}."
            )

    def probe(self, *, will_tune: bool) -> None:
        """Make probes for as long as the policy finds one worth its time."""
        journal, decisions, policy = self._journal, self._decisions, self._policy
        too_slow: list[str] = []
        while ranked := self._survey.ranked():
            probed, known = [each["name"] for each in decisions.probes] + too_slow, self._quick.known_rows()
            found = policy.next_probe(ranked, journal.budget().seconds_left, probed, known, will_tune=will_tune)
            if found is None:
                return
            candidate, seconds = found
            if not self._survey.usable(candidate):
                continue
            encoder = self._quick.encoder(candidate.name, decisions.max_length)
            if not (rows := self._rows_in_time(candidate, encoder, seconds)):
                too_slow.append(candidate.name)
                continue
            decisions.probes.append({"name": candidate.name, "rows": rows, "max_length": encoder.max_length})
            some = f"{rows:,} of the train rows, as time allows" if rows < policy.train_rows else "all train rows"
            journal.decide(f"Probe {candidate.name} on {some}.")
            self._quick.probe(candidate.name, rows, encoder.max_length)
            self._observe(candidate, encoder)

    def _rows_in_time(self, candidate: Candidate, encoder: FrozenEncoder, seconds: float) -> int:
        """Encode some of the train rows, and so learn from the encoder's own speed how many there is time for."""
        self._journal.notify(f"Encoding the train rows with {candidate.name}")
        budget = self._journal.budget()
        stop_at = budget.seconds_left - seconds - self._costs.loading(candidate) / 2  # It has been read already.
        rows = self._policy.probe_rows(candidate, seconds, encoder.known_rows)
        for share in _TIMED_SHARES:
            encoder.first_rows(max(1, int(share * rows)))
            self._observe(candidate, encoder)
            in_time = self._policy.probe_rows(candidate, budget.seconds_left - stop_at, encoder.known_rows)
            # Having begun, a probe on the fewest rows is better than none, even if it runs over its share.
            late = self._policy.probe_rows(candidate, budget.seconds_left + (budget.slack or 0), encoder.known_rows)
            if not (rows := in_time or (late and max(encoder.known_rows, self._policy.least_probe_rows))):
                break
        return rows
