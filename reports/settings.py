"""The settings that a search varied, and those that won."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from reports.blocks import Table
from tune_almen.listing import Listing
from tune_almen.metrics import Metric
from tune_almen.store.members import MemberInfo
from tune_almen.store.trials import OPTIONAL_KEYS, Trial

_ALWAYS_SHOWN = ("learning_rate", "max_length", "batch_size")


def varied_keys(settings: Iterable[dict[str, Any]]) -> list[str]:
    """The keys that have more than one value."""
    whole = [OPTIONAL_KEYS | setting for setting in settings]
    keys = dict.fromkeys(key for setting in whole for key in setting)
    return [key for key in keys if any(setting.get(key) != whole[0].get(key) for setting in whole)]


def show_rate(rate: float) -> str:
    return np.format_float_scientific(rate, precision=2, trim="-", exp_digits=1).replace(".e", "e")


def show_value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " + ".join(map(str, value))
    if value is None or value == "":
        return "-"
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def settings_table(members: list[MemberInfo], trials: list[Trial], metric: Metric, note: str) -> Table:
    """A key that was searched has a column even if every member has the same value: that is a finding."""
    varied = varied_keys([*(trial.setting for trial in trials), *(info.setting for info in members)])
    rows = []
    for info in members:
        setting = OPTIONAL_KEYS | info.setting
        cells = {key.replace("_", " "): show_value(setting.get(key)) for key in (*_ALWAYS_SHOWN, *varied)}
        cells["learning rate"] = show_rate(setting["learning_rate"])
        rows.append({"member": info.name, **cells, "step": str(info.step), "dev": metric.show(info.dev_score)})
    return Table("settings", Listing("Each group's best setting", rows), note)
