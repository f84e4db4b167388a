"""A task's features in the server's schema and example."""

from typing import Any

from almen_runtime.rows.feature import Feature
from almen_runtime.rows.task_info import TaskInfo

_JSON_TYPES = {"number": ["number"], "boolean": ["boolean"], "category": ["number"]}
_SHOWN_CATEGORIES = 10


def example_of(feature: Feature) -> Any:
    return {"number": 12.5, "boolean": True}.get(feature.type, feature.example)


def with_feature_columns(question: dict[str, Any], task: TaskInfo) -> dict[str, Any]:
    """The schema of a request, in which a row that is an object lists the task's columns."""
    if task.features:
        (row,) = (form for form in question["properties"]["rows"]["items"]["anyOf"] if form["type"] == "object")
        row["properties"] = {name: {"type": "string"} for name in task.text_columns}
        row["properties"] |= {feature.name: _schema(feature) for feature in task.features}
        row["required"] = [*task.text_columns, *task.feature_columns]
    return question


def _schema(feature: Feature) -> dict[str, Any]:
    """Any cell may be sent as the text that a file would hold."""
    return {
        "type": [*_JSON_TYPES.get(feature.type, ()), "string", "null"],
        "description": f"A {feature.type}, or null if it is not known.",
        "examples": list(feature.categories[:_SHOWN_CATEGORIES]) or [example_of(feature)],
    }
