"""The members and counts that are shown after a search, in words and as JSON."""

import shlex
from collections import Counter
from typing import Any

from tune_almen.command import duration
from tune_almen.formatting import TextTable, show_rate, show_value
from tune_almen.kinds import metric_of
from tune_almen.store.run import Run


def result_json(run: Run) -> dict[str, Any]:
    keys = ("name", "kind", "backbone", "seed", "trial", "setting", "step", "dev_score")
    trials = run.trials()
    return {
        "run": str(run.folder),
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
    result, metric = result_json(run), metric_of(run.task)
    rows = [
        {
            "member": member["name"],
            "learning rate": show_rate(member["setting"]["learning_rate"]) if member["trial"] else "-",
            "max length": show_value(member["setting"].get("max_length")),
            "step": show_value(member["step"] or None),
            f"dev {metric.title}": metric.show(member["dev_score"]),
        }
        for member in result["members"]
    ]
    counts = ", ".join(f"{count} {status}" for status, count in result["statuses"].items())
    steps = f"{result['steps']} of {result['steps_unpruned']} steps"
    lines = [TextTable("Members: the best model of each backbone and seed", rows).text(), ""] if rows else []
    took = duration(result["seconds"])
    lines.append(f"Trials: {counts}. Training took {steps}, in {took}." if counts else f"No trial ran. It took {took}.")
    if not result["finished"]:
        lines.append("The search is not finished. The same command continues it.")
    if result["ensemble_is_stale"]:
        lines.append("The run's ensemble is stale: its members have changed since it was fitted. Fit it again.")
    folder = shlex.quote(result["run"])
    lines += [f"Repeat: tune-almen search --space {folder}/{run.space_file.name} --out NEW"] * run.is_automatic
    lines += [f"Curves: tensorboard --logdir {folder}/tensorboard"] * bool(counts)
    return "\n".join([*lines, f"Next:   tune-almen fit {folder}"])
