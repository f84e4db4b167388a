"""The members and counts that are shown after a search, in words and as JSON."""

import shlex
from collections import Counter
from typing import Any

from tune_almen.command import duration
from tune_almen.formatting import TextTable, show_rate
from tune_almen.kinds import metric_of
from tune_almen.store.run import Run


def result_json(run: Run) -> dict[str, Any]:
    keys = ("name", "backbone", "seed", "trial", "setting", "step", "dev_score")
    trials = run.trials()
    return {
        "run": str(run.folder),
        "finished": run.finished,
        "metric": run.task.metric,
        "seconds": run.record["seconds"],
        "statuses": dict(Counter(trial.status for trial in trials)),
        "steps": sum(trial.step for trial in trials),
        "steps_unpruned": sum(trial.total_steps for trial in trials),
        "members": [{key: getattr(member.info, key) for key in keys} for member in run.members()],
        "ensemble_is_stale": run.ensemble_is_stale(),
    }


def result_text(run: Run) -> str:
    result, metric = result_json(run), metric_of(run.task)
    rows = [
        {
            "member": member["name"],
            "learning rate": show_rate(member["setting"]["learning_rate"]),
            "max length": str(member["setting"]["max_length"]),
            "step": str(member["step"]),
            f"dev {metric.title}": metric.show(member["dev_score"]),
        }
        for member in result["members"]
    ]
    counts = ", ".join(f"{count} {status}" for status, count in result["statuses"].items())
    steps = f"{result['steps']} of {result['steps_unpruned']} steps"
    lines = [TextTable("Members: the best model of each backbone and seed", rows).text(), ""] if rows else []
    lines.append(f"Trials: {counts}. Training took {steps}, in {duration(result['seconds'])}.")
    if not result["finished"]:
        lines.append("The search is not finished. The same command continues it.")
    if result["ensemble_is_stale"]:
        lines.append("The run's ensemble is stale: its members have changed since it was fitted. Fit it again.")
    folder = shlex.quote(result["run"])
    return "\n".join([*lines, f"Curves: tensorboard --logdir {folder}/tensorboard", f"Next:   tune-almen fit {folder}"])
