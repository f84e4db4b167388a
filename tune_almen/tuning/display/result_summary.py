"""The members and counts that are shown after a search, in words and as JSON."""

import shlex
from collections import Counter
from typing import Any

from tune_almen.kinds import metric_of
from tune_almen.store.run import Run
from tune_almen.store.run_tables import members_table, trials_line


def result_json(run: Run) -> dict[str, Any]:
    keys = ("name", "kind", "backbone", "seed", "trial", "setting", "step", "dev_score")
    trials = run.trials()
    return {
        "run": run.place,
        "finished": run.finished,
        "metric": run.task.metric,
        "seconds": run.record["seconds"],
        "statuses": dict(Counter(trial.status for trial in trials)),
        "steps": sum(trial.step for trial in trials),
        "steps_unpruned": sum(trial.total_steps for trial in trials),
        "members": [{key: getattr(member.info, key) for key in keys} for member in run.all_members()],
        "ensemble_is_stale": run.ensemble_is_stale(),
    }


def result_text(run: Run) -> str:
    """The result and the next step, and then the details."""
    folder, table = shlex.quote(run.place), members_table(run)
    lines = [f"Result: {_best_member(run)}"]
    if not run.finished:
        lines.append("The search is not finished. The same command continues it.")
    if run.ensemble_is_stale():
        lines.append("The run's ensemble is stale: its members have changed since it was fitted. Fit it again.")
    lines += [f"Next:   tune-almen fit {folder}", ""]

    if table.rows:
        lines += [table.text(), ""]
    lines.append(trials_line(run))
    if run.is_automatic:
        lines.append(f"Repeat: tune-almen search --space {folder}/{run.space_file.name} --out NEW")
    if run.trials():
        lines.append(f"Curves: tensorboard --logdir {folder}/tensorboard")
    return "\n".join(lines)


def _best_member(run: Run) -> str:
    metric, members = metric_of(run.task), [member.info for member in run.all_members()]
    if not members:
        return "no member yet"
    best = max(members, key=lambda info: metric.sign * info.dev_score)
    among = f", the best of {len(members)} members" if len(members) > 1 else ""
    return f"dev {metric.title} {metric.show(best.dev_score)}, by {best.name}{among}"
