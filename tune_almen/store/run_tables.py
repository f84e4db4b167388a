"""A run's members and trials as tables, for the terminal and for notebooks."""

from collections import Counter

from almen_runtime.wording import duration
from tune_almen.formatting import TextTable, show_rate, show_share_read, show_value
from tune_almen.kinds import metric_of
from tune_almen.store.run_folder import RunFolder

_MOST_TRIALS = 20


def members_table(run: RunFolder) -> TextTable:
    metric = metric_of(run.task)
    infos = [member.info for member in run.all_members()]
    rows = [
        {
            "member": info.name,
            "learning rate": show_rate(info.setting["learning_rate"]) if info.trial else "-",
            "max length": show_value(info.setting.get("max_length")),
            "windows": f"up to {info.setting['windows']}" if info.setting.get("windows", 1) > 1 else "-",
            "text read": show_share_read(info.share_read, (each.share_read for each in infos)),
            "step": show_value(info.step or None),
            f"dev {metric.title}": metric.show(info.dev_score),
        }
        for info in infos
    ]
    return TextTable("Members: the best model of each backbone and seed", rows)


def trials_table(run: RunFolder) -> TextTable:
    metric = metric_of(run.task)
    scored = []
    for trial in run.trials():
        best = trial.best(metric)
        scored.append((trial, best.score if best else None))
    scored.sort(key=lambda pair: (pair[1] is None, -metric.sign * (pair[1] or 0)))
    rows = [
        {
            "trial": trial.name,
            "status": trial.status,
            "steps": f"{trial.step}/{trial.total_steps}",
            "seconds": f"{trial.seconds:.0f}",
            f"best dev {metric.title}": metric.show(score),
        }
        for trial, score in scored[:_MOST_TRIALS]
    ]
    return TextTable(f"The best {len(rows)} of {len(scored)} trials" if len(rows) < len(scored) else "Trials", rows)


def trials_line(run: RunFolder) -> str:
    trials, took = run.trials(), duration(run.record["seconds"])
    counts = ", ".join(f"{count} {status}" for status, count in Counter(trial.status for trial in trials).items())
    steps = f"{sum(trial.step for trial in trials)} of {sum(trial.total_steps for trial in trials)} steps"
    return f"Trials: {counts}. Training took {steps}, in {took}." if counts else f"No trial ran. It took {took}."


def run_tables(run: RunFolder) -> list[TextTable | str]:
    state = "finished" if run.finished else "not finished"
    return [f"The search in {run.place} is {state}.", members_table(run), trials_table(run), trials_line(run)]
