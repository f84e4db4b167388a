"""Asking the policy for each next piece, and telling it what came of the last."""

from collections.abc import Sequence
from functools import cached_property

from almen_runtime.wording import duration
from tune_almen.store.trials import Trial
from tune_almen.tuning.jobs import EncoderJob, Finding, NgramJob, QuickJob, Report, SurveyJob
from tune_almen.tuning.strategies.automatic import recipes
from tune_almen.tuning.strategies.automatic.belief import fitted_prior
from tune_almen.tuning.strategies.automatic.pieces import Piece, Result
from tune_almen.tuning.strategies.automatic.policy import Outlook, is_outrun
from tune_almen.tuning.strategies.automatic.results import Results, sample_loss
from tune_almen.tuning.strategies.automatic.state import SearchState
from tune_almen.tuning.strategies.automatic.survey import Survey
from tune_almen.tuning.strategies.automatic.work import Work, first_piece

_LEAST_SURVEY_SECONDS = 3
_AS_EXPECTED = 1.2
"""An encoder that takes up to so many times its reckoned time was reckoned rightly."""
_EARLY_SHARE = 0.15
"""A search that leaves more than this share of its budget says why."""
_LONGER = 10
"""It has converged if so many times its budget would not help either."""


class Chooser:
    def __init__(self, state: SearchState) -> None:
        self._state, self._decisions = state, state.decisions
        self._survey: Survey | None = None
        self._under_way: dict[str, Piece] = {}
        """The pieces of the quick jobs, by the job's name."""
        self._timed: set[str] = {trial.name for trial in state.earlier_trials if trial.step}
        """The trials whose seconds have been learnt from, or may be of another machine."""
        self._first = first_piece(state)
        self._ngram_seconds = 0.0

    def with_first_piece(self, jobs: list[QuickJob]) -> list[QuickJob]:
        """`jobs` make the quick members that the run lacks."""
        self._under_way |= {job.name: self._first for job in jobs if isinstance(job, NgramJob)}
        return jobs

    @cached_property
    def _results(self) -> Results:
        state = self._state
        assert state.writer is not None
        return Results(state.writer.run, state.planner.task, state.planner.data.sample, self._decisions)

    def _so_far(self, survey: Survey, trials: Sequence[Trial]) -> list[Result]:
        return [*self._results.so_far(survey.by_name, trials), *map(Result, set(self._under_way.values()))]

    def next_jobs(self, trials: Sequence[Trial]) -> Sequence[QuickJob] | None:
        """Empty if a trial was added to the space, and None if there is nothing to do now."""
        state = self._state
        if self._survey is None and state.seconds_left > _LEAST_SURVEY_SECONDS:
            self._survey = Survey(state)
            return [self._survey.job]
        if (survey := self._survey) is None or not survey.is_complete:
            return None
        if self._ngram_seconds:
            survey.costs.ngrams_a_row = self._ngram_seconds / self._first.rows
        self._learn_from_trials(survey, trials)
        if (piece := self._next_piece(survey, trials)) is None:
            return None
        work = Work(state, survey)
        reason = work.in_words(piece)
        state.put_off(self._unpaid(survey, piece))
        jobs: Sequence[QuickJob] = []
        if piece.method == "tune":
            work.add_trial(piece, trials)
        else:
            jobs = work.quick_jobs(piece)
            self._under_way |= {job.name: piece for job in jobs}
        state.decide(reason)
        return jobs

    def _unpaid(self, survey: Survey, piece: Piece) -> float:
        """By how much its scoring of test puts off the end. That is taken back if it makes no member."""
        return survey.costs.unpaid(piece) / self._state.budget.at_once

    def _next_piece(self, survey: Survey, trials: Sequence[Trial]) -> Piece | None:
        """It chooses again for as long as the chosen encoder turns out not to be usable."""
        while True:
            options, results, seconds = survey.options(), self._so_far(survey, trials), self._state.seconds_left
            piece = Outlook(fitted_prior(), survey.shape, options, results).next_piece(seconds)
            if piece is None:  # The time may still do to complete a quick member that was cut short.
                begun = {each.piece.member for each in results if each.piece.method != "tune"}
                piece = next((each for each in options.within(seconds, results) if each.member in begun), None)
            if piece is None or piece.method == "n-grams" or survey.usable(piece.encoder):
                return piece

    def _learn_from_trials(self, survey: Survey, trials: Sequence[Trial]) -> None:
        recipes.settle_lengths(self._decisions.backbones, trials)
        for trial in trials:
            if not trial.ended or trial.name in self._timed or trial.backbone not in survey.by_name:
                continue
            self._timed.add(trial.name)
            piece = recipes.piece_of(trial, survey.by_name[trial.backbone])
            if not trial.made_a_member:
                self._state.put_off(-self._unpaid(survey, piece))
            if trial.status == "completed":
                survey.costs.learn_training(piece, trial.seconds)

    def learn(self, job: QuickJob, report: Report) -> bool:
        """Says whether the search can do without the job, if it has failed."""
        piece, survey, finding = self._under_way.pop(job.name, None), self._survey, report.finding
        if piece is self._first:
            self._ngram_seconds += report.seconds
            return finding is not None
        if survey is None or piece is None:  # The survey, or a probe of the earlier run that is made again.
            return self._learn_unchosen(job, report)
        if finding is None or not finding.rows:
            self._state.put_off(-self._unpaid(survey, piece))
        if finding is None:
            self._do_without(survey, piece, str(report.failure))
            return True
        Work(self._state, survey).record(piece, job, finding)
        if isinstance(job, EncoderJob):
            self._learn_speed(survey, piece, job, finding)
        self._state.store()
        return True

    def _learn_unchosen(self, job: QuickJob, report: Report) -> bool:
        if self._survey and report.finding and isinstance(job, SurveyJob):
            self._survey.complete(report.finding)
        if report.failure and isinstance(job, EncoderJob):
            self._state.leave_out(job.backbone.name, f"A probe on {job.backbone.name} failed: {report.failure}.")
        self._state.store()
        return isinstance(job, EncoderJob)

    def _do_without(self, survey: Survey, piece: Piece, failure: str) -> None:
        if piece.method == "n-grams":
            self._state.notify(f"Warning: the n-gram model keeps its rows, since a fit to more failed: {failure}.")
            survey.ngrams_can_grow = False
        else:
            self._state.leave_out(piece.encoder.name, f"A probe on {piece.encoder.name} failed: {failure}.")

    def _learn_speed(self, survey: Survey, piece: Piece, job: EncoderJob, finding: Finding) -> None:
        decisions, name = self._decisions, piece.encoder.name
        was_expected = job.pace and finding.seconds_a_row <= _AS_EXPECTED * job.pace.seconds_a_row
        survey.costs.learn_encoding(piece.encoder, finding.seconds_a_row)
        if finding.rows:
            return
        self._state.decide(f"Put off {name}, which reads these texts too slowly for that.")
        if was_expected:  # The policy would choose it again.
            survey.too_slow.add(name)
        if not (decisions.scouted or decisions.probes or decisions.backbones or self._under_way):
            survey.read_less()

    def reason_to_stop(self, trial: Trial, trials: Sequence[Trial]) -> str | None:
        if trial.seed > 1 or [each.number for each in trial.evaluations] != [1]:
            return None
        others = (each for each in trials if each.backbone != trial.backbone and each.can_win)
        firsts = [each.evaluations[0] for each in others if len(each.evaluations) > 1]
        if is_outrun(sample_loss(trial.evaluations[0]), list(map(sample_loss, firsts))):
            return f"ASHA stopped it at evaluation 1 of {recipes.EVALUATIONS}, where other encoders did far better"
        return None

    def conclude(self, trials: Sequence[Trial]) -> None:
        state, survey = self._state, self._survey
        recipes.settle_lengths(self._decisions.backbones, trials)
        if survey is None or not survey.is_complete or state.seconds_left < _EARLY_SHARE * state.seconds:
            return
        options = survey.options()
        outlook = Outlook(fitted_prior(), survey.shape, options, self._so_far(survey, trials))
        if not (options.encoders or survey.too_slow):
            cause = "no encoder can be used"
        elif not survey.too_slow and outlook.next_piece(_LONGER * self._decisions.budget) is None:
            cause = "the search has converged: more time is not expected to help"
        else:
            cause = "nothing that would help fits in that time. A longer --time-budget would add to the search"
        state.decide(f"End {duration(state.seconds_left)} early, since {cause}.")
