"""What an automatic search has found so far, read from its run."""

from collections.abc import Iterator, Mapping, Sequence

from tune_almen.dev_sample import DevSample
from tune_almen.kinds import kind_of
from tune_almen.store.members import NGRAMS, PROBE
from tune_almen.store.run import Run
from tune_almen.store.trials import Evaluation, Trial
from tune_almen.task import Task
from tune_almen.tuning.strategies.automatic.decisions import Decisions
from tune_almen.tuning.strategies.automatic.pieces import Piece, Result
from tune_almen.tuning.strategies.automatic.recipes import piece_of
from tune_almen.tuning.strategies.automatic.shortlist import Candidate


def guessing_loss(task: Task, sample: DevSample) -> float:
    """Of a model that ignores the text."""
    return sample.loss(kind_of(task.info).baseline(task.info, task.train.known_labels, len(sample.labels))) or 1.0


def sample_loss(evaluation: Evaluation) -> float:
    return evaluation.loss if evaluation.sample_loss is None else evaluation.sample_loss


class Results:
    def __init__(self, run: Run, task: Task, sample: DevSample, decisions: Decisions) -> None:
        self._run, self._rows, self._sample, self._decisions = run, len(task.train), sample, decisions
        self._guessing = guessing_loss(task, sample)
        self._losses: dict[tuple[str, float], float] = {}

    def so_far(self, encoders: Mapping[str, Candidate], trials: Sequence[Trial]) -> list[Result]:
        """Of the n-gram model and these encoders."""
        tuned = [self._of_trial(trial, encoders[trial.backbone]) for trial in trials if trial.backbone in encoders]
        return [*self._quick(encoders), *tuned]

    def _quick(self, encoders: Mapping[str, Candidate]) -> Iterator[Result]:
        """Their rows are those that were asked for, of which memory may have held fewer."""
        decisions = self._decisions
        if losses := [self._loss(NGRAMS, each.info.name) for each in self._run.members(NGRAMS)]:
            yield Result(Piece("n-grams", rows=decisions.ngram_rows or self._rows), min(losses))
        for name, loss in decisions.scouted.items():
            if name in encoders:
                yield Result(Piece("scout", encoders[name], decisions.scouting_rows or 1), loss / self._guessing)
        asked = {each["name"]: each["rows"] for each in decisions.probes}
        for info in (each.info for each in self._run.members(PROBE) if each.info.backbone in encoders):
            rows = asked.get(info.backbone) or int(info.setting["rows"])
            yield Result(Piece("probe", encoders[info.backbone], rows), self._loss(PROBE, info.name))

    def _loss(self, kind: str, name: str) -> float:
        member = self._run.member(name, kind)
        assert member is not None
        if (key := (name, member.info.dev_loss)) not in self._losses:
            self._losses[key] = self._sample.loss(member.logits("dev").values[self._sample.lines]) / self._guessing
        return self._losses[key]

    def _of_trial(self, trial: Trial, encoder: Candidate) -> Result:
        piece = piece_of(trial, encoder)
        if not trial.ended:
            return Result(piece)
        if not trial.can_win:
            return Result(piece, 1.0, stopped_at=piece.rows)
        loss = min(map(sample_loss, trial.evaluations)) / self._guessing
        return Result(piece, loss, piece.rows * trial.step // trial.total_steps if trial.status == "pruned" else None)
