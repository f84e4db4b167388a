"""Whether a plan can be carried out in this folder and on these machines."""

import shutil
from pathlib import Path

from almen_runtime.errors import InputError
from almen_runtime.files.atomic import nearest_existing
from tune_almen.store.run import Run
from tune_almen.tuning.planning.allocation import gigabytes
from tune_almen.tuning.planning.hardware import Machine
from tune_almen.tuning.planning.plan import Plan
from tune_almen.tuning.planning.resume import check_same_backbones


def check_feasible(plan: Plan, machines: list[Machine], folder: Path, run: Run | None, *, own_grid: bool) -> None:
    """`run` is what the folder holds already. A strategy that writes its `own_grid` may have changed that."""
    if run is not None:
        check_same_backbones(run, plan, grids_too=not own_grid)
    _check_disk(plan, folder.absolute(), run)
    if plan.on_cluster:
        from tune_almen.tuning.planning.cluster import check_nodes  # It imports Ray.

        check_nodes([node for node in machines if plan.allocation.fit_on(node)])


def _check_disk(plan: Plan, folder: Path, run: Run | None) -> None:
    reusable = sum(file.stat().st_size for file in run.work_folder.rglob("*") if file.is_file()) if run else 0
    free, needed = shutil.disk_usage(nearest_existing(folder)).free + reusable, plan.disk_needed(run)
    if needed > free:
        raise InputError(
            f"The search needs up to {gigabytes(needed)} of disk at {folder}, and {gigabytes(free)} is free. "
            "Free some space, give another --out, or use --no-weights or a lower --max-concurrent."
        )
