"""Judging a search that has stopped."""

from search_spaces.errors import WorkError
from tune_almen.command import Notify
from tune_almen.formatting import counted
from tune_almen.store.writer import RunWriter
from tune_almen.tuning.scheduling.trial_queue import TrialQueue


def conclude(queue: TrialQueue, writer: RunWriter, unscorable: dict[str, str], notify: Notify) -> None:
    """Record whether the search is finished, and raise WorkError if a group has no usable result."""
    run = writer.run
    problems, finished = [], all(queue.is_over(group) for group in queue.groups)
    for group in queue.groups:
        member = run.member(group.name)
        lost = sorted((trial for trial in queue.of(group) if not trial.can_win), key=lambda trial: trial.order or 0)
        failed = [trial for trial in lost if trial.status == "failed"]
        if member is None and lost:
            first = (failed or lost)[0]
            problems.append(f"{group.name} has no usable result: {first.name} {first.status}: {first.reason}")
        elif member is None:
            cause = (
                "its first seed has none" if queue.is_over(group) else "the time budget ended first, so give it more"
            )
            problems.append(f"{group.name} has no usable result: {cause}.")
        elif group.name in unscorable:
            problems.append(f"{group.name} could not be scored on test: {unscorable[group.name]}.")
        elif "test" in group.grid.data.ids and not member.has_logits("test"):
            finished = False
            notify(f"Warning: the time budget ended before {group.name} was scored on test.")
        if member is not None and failed:
            count = counted(len(failed), "trial")
            notify(f"Warning: {count} of {group.name} failed, the first because of {failed[0].reason}.")
        if member is not None and all(e.at_chance for trial in queue.of(group) for e in trial.evaluations):
            notify(f"Warning: no trial of {group.name} rose above chance. Try other learning rates, or more training.")
    writer.tidy()
    writer.update(finished=finished and not problems)
    if problems:
        kept = f"The members found so far ({len(run.members())}) are kept. " if run.members() else ""
        raise WorkError("\n".join([*problems, f"{kept}{run.log_file} has the details."]))
