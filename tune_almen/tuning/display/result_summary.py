"""The members and counts that are shown after a search, in words and as JSON."""

import shlex
from collections import Counter
from typing import Any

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
    result, table = result_json(run), members_table(run)
    lines = [*([table.text(), ""] if table.rows else []), trials_line(run)]
    if not result["finished"]:
        lines.append("The search is not finished. The same command continues it.")
    if result["ensemble_is_stale"]:
        lines.append("The run's ensemble is stale: its members have changed since it was fitted. Fit it again.")
    folder = shlex.quote(result["run"])
    lines += [f"Repeat: tune-almen search --space {folder}/{run.space_file.name} --out NEW"] * run.is_automatic
    lines += [f"Curves: tensorboard --logdir {folder}/tensorboard"] * bool(result["statuses"])
    return "\n".join([*lines, f"Next:   tune-almen fit {folder}"])
