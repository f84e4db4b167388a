"""What an ensemble keeps of the checks of its rows."""

from dataclasses import replace

from ensemble.members.pool import Pool
from tune_almen.data_checks import DataChecks
from tune_almen.findings import findings
from tune_almen.store.run import Run


def checks_of(runs: list[Run], pool: Pool) -> tuple[DataChecks | None, list[str]]:
    """Those of the first run that has any, and their sentences. They hold no id, since an export gets published."""
    for run in runs:
        if run.checks is not None:
            overlaps = {split: int(ties.overlaps.sum()) for split, ties in pool.ties.items() if ties.overlaps.any()}
            checks = replace(run.checks, repeated_ids=[], conflicting_ids=[], overlaps=overlaps)
            return checks, list(findings(checks, run.task))
    return None, []
