"""How much training the search spared."""

from collections import Counter
from collections.abc import Iterator

from almen_runtime.wording import counted
from reports.report_data import ReportData


def work_saved(data: ReportData) -> Iterator[str]:
    if ended := [trial for trial in data.trials if trial.status in ("completed", "pruned")]:
        counts = ", ".join(f"{count} {status}" for status, count in Counter(t.status for t in data.trials).items())
        taken, whole = sum(trial.step for trial in ended), sum(trial.total_steps for trial in ended)
        grid = sum(trial.total_steps * max(1, len(trial.merged_max_lengths)) for trial in ended)
        yield (
            f"Trials: {counts}. Training every setting to its end would take {counted(grid, 'step')}. "
            f"Merging repeats saved {grid - whole:,} and pruning {whole - taken:,}, "
            f"which left {taken:,} ({taken / grid:.0%})."
        )
