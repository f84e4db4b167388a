"""A search from top to bottom. What is trained, and when that is enough, is left to the strategy."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from almen_runtime.errors import InputError
from almen_runtime.paths import address_of
from tune_almen.data.stored_rows import write_seen_rows
from tune_almen.processes import sigterm_interrupts
from tune_almen.store.damage import damaged_members
from tune_almen.store.run import Run
from tune_almen.store.writer import RunWriter, existing_run, run_lock
from tune_almen.tracking import following, track_finished
from tune_almen.tuning.display.plan_summary import plan_json, plan_text, plan_warnings
from tune_almen.tuning.display.search_log import SearchLog
from tune_almen.tuning.planning.feasibility import check_feasible
from tune_almen.tuning.planning.resume import run_record
from tune_almen.tuning.request import Request
from tune_almen.tuning.scheduling.outcome import conclude
from tune_almen.tuning.scheduling.repair import repaired
from tune_almen.tuning.session import Session, open_session


def run_search(request: Request) -> Run:
    folder, log = request.folder, SearchLog(request.notify)
    with sigterm_interrupts(), ExitStack() as stack:
        # 1. Load the task, find the machines and choose the strategy.
        earlier = _claim_earlier_run(folder, log, stack)
        session = stack.enter_context(open_session(request, earlier, log))
        strategy = session.strategy
        if strategy.is_over:
            log.notify("The search is finished. Give a longer --time-budget to add to it.")
            write_seen_rows(Run.open(folder), session.planner.task)  # Repeating the command mends a damaged file.
            track_finished(Run.open(folder), request.space.search.track, log.notify)
            return Run.open(folder)

        # 2. Plan. Nothing has been written yet, so a refused search leaves no folder behind.
        plan = strategy.plan()
        check_feasible(plan, session.planner.machines, folder, earlier, own_grid=strategy.writes_its_grid)
        if plan.problems:
            raise InputError("\n".join(plan.problems.values()))

        # 3. Make the run, or mend the one that is there.
        if earlier is None:
            _claim_new_run(folder, stack)
        damage = damaged_members(earlier) if earlier else []
        splits = {name: split for name, split in plan.task.splits.items() if name != "train"}
        writer = RunWriter(folder.absolute(), run_record(plan, folder, earlier) | strategy.record(), splits)
        write_seen_rows(writer.run, plan.task)
        log.attach(writer.run)
        log.listen_to(stack.enter_context(following(writer.run, log.notify)))
        queue = strategy.queue(plan, repaired(writer, plan.groups, damage, log.notify))
        facts = plan_json(plan, queue, earlier) | strategy.record()
        for message in (plan_text(plan, facts), *plan_warnings(plan, facts)):
            log.notify(message)

        # 4. Train.
        with _resumable(session, writer):
            from tune_almen.tuning.trials import run_jobs  # It imports Ray, which a dry run does without.

            queue, unscorable = run_jobs(session, plan, queue, writer)
            strategy.end(queue)

        # 5. Judge the result, and record it.
        conclude(queue, writer, unscorable, log.notify, must_train=strategy.every_group_must_train)
    return Run.open(folder)


def dry_run(request: Request, *, timed: bool) -> tuple[dict[str, Any], str]:
    """Check everything, and return the plan as JSON and in words. Backbones that cannot be used are its `problems`."""
    earlier, log = existing_run(request.folder), SearchLog(request.notify)
    with open_session(request, earlier, log, is_dry=True, is_timed=timed) as session:
        strategy = session.strategy
        plan = strategy.forecast()
        check_feasible(plan, session.planner.machines, request.folder, earlier, own_grid=strategy.writes_its_grid)
        queue = strategy.queue(plan, earlier.trials() if earlier else [])
        facts = plan_json(plan, queue, earlier) | strategy.record()
        if timed and (seconds := strategy.estimate(plan, queue)) is not None:
            facts["estimated_seconds"] = seconds
    for warning in plan_warnings(plan, facts):
        log.notify(warning)
    return facts, plan_text(plan, facts)


def _claim_earlier_run(folder: Path, log: SearchLog, stack: ExitStack) -> Run | None:
    """Until `stack` closes, no other search writes to the run, and one in object storage is kept up to date."""
    if address := address_of(folder):
        from tune_almen.store.remote.publisher import publishing

        log.listen_to(stack.enter_context(publishing(address, log.notify)).news)
    if (earlier := existing_run(folder)) is not None:
        stack.enter_context(run_lock(folder))
    return earlier


def _claim_new_run(folder: Path, stack: ExitStack) -> None:
    stack.enter_context(run_lock(folder))
    if existing_run(folder) is not None:
        raise InputError(f"Another search has just made a run in {folder}. Give another --out.")


@contextmanager
def _resumable(session: Session, writer: RunWriter) -> Iterator[None]:
    """However the work ends, the run knows the time that it took."""
    seconds_before = writer.run.record["seconds"]
    try:
        yield
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"Interrupted. The same command continues the search in {writer.run.place}.") from None
    finally:
        with suppress(OSError):
            session.strategy.save(writer, seconds=round(seconds_before + time.time() - session.request.began, 1))
