"""The columns that the models read beside the text, and what each adds."""

from collections.abc import Iterator

from almen_runtime.rows.feature import Feature
from reports.blocks import Block, Table
from reports.report_data import ReportData
from tune_almen.formatting import TextTable
from tune_almen.kinds import metric_of
from tune_almen.store.members import TREES


def feature_blocks(data: ReportData) -> Iterator[Block]:
    if not data.task.features:
        return
    metric = metric_of(data.task)
    measured = [member.info for run in data.runs for member in run.members(TREES) if member.info.shuffling_losses]
    best = max(measured, key=lambda info: metric.sign * info.dev_score, default=None)
    losses = best.shuffling_losses if best else {}
    rows = []
    for feature in sorted(data.task.features, key=lambda each: -losses.get(each.name, 0)):
        rows.append({"column": feature.name, "read as": _described(feature)})
        if losses:
            rows[-1][f"{metric.title} that it adds"] = metric.show(losses.get(feature.name))
    note = "A search with --quick-members measures what each adds."
    if best:
        note = (
            f"Each figure is what the member {best.name} loses on dev when that column is shuffled among the rows. "
            "Columns that tell the same each seem to add little, and a figure near 0 may be chance."
        )
    yield Table("features", TextTable("The columns beside the text", rows), note)


def _described(feature: Feature) -> str:
    if feature.type == "category":
        return f"category, with {len(feature.categories):,} known"
    if feature.type == "number":
        return f"number, from {feature.quantiles[0]:,.10g} to {feature.quantiles[-1]:,.10g}"
    return feature.type
