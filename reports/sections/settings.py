"""The settings that a search varied, and those that won."""

from collections.abc import Iterable
from typing import Any

from reports.blocks import Table
from tune_almen.formatting import TextTable, show_rate, show_value
from tune_almen.metrics import Metric
from tune_almen.store.members import MemberInfo
from tune_almen.store.trials import Trial

_ALWAYS_SHOWN = ("learning_rate", "max_length", "batch_size")


def varied_keys(settings: Iterable[dict[str, Any]]) -> list[str]:
    """The keys that have more than one value."""
    whole = list(settings)
    keys = dict.fromkeys(key for setting in whole for key in setting)
    return [key for key in keys if any(setting.get(key) != whole[0].get(key) for setting in whole)]


def settings_table(members: list[MemberInfo], trials: list[Trial], metric: Metric, note: str) -> Table:
    """A key that was searched has a column even if every member has the same value: that is a result."""
    varied = varied_keys([*(trial.setting for trial in trials), *(info.setting for info in members)])
    rows = []
    for info in members:
        setting = info.setting
        cells = {key.replace("_", " "): show_value(setting.get(key)) for key in (*_ALWAYS_SHOWN, *varied)}
        cells["learning rate"] = show_rate(setting["learning_rate"]) if "learning_rate" in setting else "-"
        rows.append({"member": info.name, **cells, "step": str(info.step), "dev": metric.show(info.dev_score)})
    return Table("settings", TextTable("The setting with which each member was trained", rows), note)
