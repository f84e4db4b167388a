"""Judging a search that has stopped."""

from collections.abc import Iterator

from almen_runtime.command import Notify
from almen_runtime.errors import WorkError
from almen_runtime.files.safe_paths import MEMBER_FOLDERS
from almen_runtime.wording import counted
from tune_almen.store.members import QUICK, Member
from tune_almen.store.run import Run
from tune_almen.store.trials import Evaluation
from tune_almen.store.writer import RunWriter
from tune_almen.tuning.scheduling.trial_queue import TrialQueue

_STILL_FALLING = 0.9
"""A dev loss under this share of that of the evaluation before has not levelled off."""


def conclude(
    queue: TrialQueue, writer: RunWriter, unscorable: dict[str, str], notify: Notify, *, must_train: bool
) -> None:
    """Record whether the search is finished. With `must_train`, raise WorkError if a group has no usable result."""
    run = writer.run
    problems, finished = [], all(queue.is_over(group) for group in queue.groups)
    for group in queue.groups:
        member = run.member(group.name)
        lost = sorted((trial for trial in queue.of(group) if not trial.can_win), key=lambda trial: trial.order or 0)
        failed = [trial for trial in lost if trial.status == "failed"]
        if member is None and lost:
            first = (failed or lost)[0]
            problems.append(f"{group.name} has no usable result: {first.name} {first.status}: {first.reason}")
        elif member is None and not queue.is_over(group):
            notify(f"Warning: the time budget ended before {group.name} had a result. Give a longer --time-budget.")
        elif member is None:
            if not queue.of(group):  # Or else its trials were pruned on a sample of dev.
                problems.append(f"{group.name} has no usable result: its first seed has none.")
        elif group.name in unscorable:
            problems.append(f"{group.name} could not be {unscorable[group.name]}.")
        elif "test" in group.grid.data.ids and not member.has_logits("test"):
            finished = False
            notify(f"Warning: the time budget ended before {group.name} was scored on test.")
        elif group.grid.search.refit and run.refit_of(member) is None:
            finished = False
            notify(f"Warning: the time budget ended before {group.name} was refitted.")
        if member is not None and failed:
            count = counted(len(failed), "trial")
            notify(f"Warning: {count} of {group.name} failed, the first because of {failed[0].reason}.")
        if member is not None and all(e.at_chance for trial in queue.of(group) for e in trial.evaluations):
            notify(f"Warning: no trial of {group.name} rose above chance. Try other learning rates, or more training.")
    quality_warnings = list(_quality_warnings(run, queue))
    for warning in quality_warnings:
        notify(f"Warning: {warning}")
    if not must_train:
        for problem in problems:
            notify(f"Warning: {problem}")
        problems = []
    writer.tidy()
    members = [folder.parts[-2:] for parent in MEMBER_FOLDERS for folder in run.member_folders(parent)]
    writer.update(finished=finished and not problems, doubts=quality_warnings, members=members)
    if problems:
        kept = f"The members found so far ({len(run.all_members())}) are kept. " if run.all_members() else ""
        raise WorkError("\n".join([*problems, f"{kept}{run.log_file} has the details."]))


def _has_fallen(before: Evaluation, last: Evaluation) -> bool:
    """On the same rows."""
    if before.sample_loss is None or last.sample_loss is None:
        return last.loss < _STILL_FALLING * before.loss
    return last.sample_loss < _STILL_FALLING * before.sample_loss


def _quality_warnings(run: Run, queue: TrialQueue) -> Iterator[str]:
    """Signs that the best fine-tuned member could be better."""
    metric = queue.metric

    def best(members: list[Member]) -> Member | None:
        return max(members, key=lambda member: metric.sign * member.info.dev_score, default=None)

    if (winner := best(run.members(run.trained_kind))) is None:
        return
    info, advice = winner.info, "Give a longer --time-budget." if run.is_automatic else "Try more --epochs."
    floor = best([member for kind in QUICK for member in run.members(kind)])
    if floor and metric.sign * (floor.info.dev_score - info.dev_score) > 0:
        yield (
            f"the best fine-tuned member, {info.name}, is under the floor: its dev {metric.title} is "
            f"{metric.show(info.dev_score)}, and that of {floor.info.name} is {metric.show(floor.info.dev_score)}. "
            "The ensemble will weigh them accordingly."
        )
    trial = run.trial(info.trial)
    *earlier, last = trial.evaluations
    if info.step != last.step:
        return
    improving = f"{info.name} was probably still improving when it ended"
    rows_seen = trial.total_steps * trial.setting["batch_size"]
    if earlier and _has_fallen(earlier[-1], last):
        yield f"{improving}: its dev loss was still falling fast. {advice}"
    elif not earlier and run.is_automatic and rows_seen < run.record["rows"]["train"]:
        yield f"{improving}: it had time for less than one pass over train. {advice}"
