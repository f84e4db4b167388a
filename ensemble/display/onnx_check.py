"""What an ONNX export's check found, for the terminal and the model card."""

from collections.abc import Iterator

from ensemble.record import Changes, Ensemble, Onnx, OnnxCheck, Precision
from tune_almen.formatting import TextTable
from tune_almen.kinds import metric_of

MAX_CHANGE = 0.01
"""By default, the share of answers that int8 may change, and how far it may move a row's probabilities on average."""
_ANSWERS_OF_HARD_ROWS, _HIGH_SHIFT, _LOSS = 2, 5, 0.5
"""The other limits, as multiples of that. The loss is in points, or a share of a score such as RMSE."""


def check_table(ensemble: Ensemble, check: OnnxCheck, precision: Precision) -> TextTable:
    metric = metric_of(ensemble.task)
    lines = {
        f"ONNX, {precision}": (check.score, check.rows_per_second, check.single_seconds),
        "torch, float32": (check.torch_score, check.torch_rows_per_second, check.torch_single_seconds),
    }
    rows = [
        {
            "models": name,
            metric.title: metric.show(score),
            "rows a second": f"{rate:,.0f}",
            "ms for one row": f"{1e3 * one:.1f}",
        }
        for name, (score, rate, one) in lines.items()
    ]
    title = (
        f"The export agrees with the ensemble on {check.agreement:.2%} of {check.rows:,} {check.source} rows. "
        f"Times are on {check.machine}."
    )
    return TextTable(title, rows)


def precision_lines(onnx: Onnx) -> Iterator[str]:
    yield from onnx.refused
    yield f"The graphs are in {onnx.precision}."
    for source, each in onnx.changes.items() if onnx.int8 else ():
        yield f"That {_answers(source, each)}, and {_shifts(each)}."
    if "hard" in onnx.changes:
        yield "Hard rows are the least sure ones, and texts that are cut, shuffled, spliced, misspelt or off topic."


def int8_fault(ensemble: Ensemble, changes: dict[str, Changes], check: OnnxCheck | None, limit: float) -> str | None:
    """What it does that is too much. One changed answer may be a tie, and proves nothing."""
    for source, each in changes.items():
        if each.answers > max(1, each.rows * limit * (_ANSWERS_OF_HARD_ROWS if source == "hard" else 1)):
            return _answers(source, each)
        if each.mean_shift > limit or each.high_shift > _HIGH_SHIFT * limit:
            return f"{_shifts(each)} of the {source} rows"
    if check is None or round((1 - check.agreement) * check.rows) <= 1:
        return None
    metric = metric_of(ensemble.task)
    loss = metric.sign * (check.torch_score - check.score)
    if loss <= _LOSS * limit * (1 if metric.higher_is_better else abs(check.torch_score)) + 1e-12:
        return None
    return (
        f"takes the {metric.title} from {metric.show(check.torch_score)} to {metric.show(check.score)} on "
        f"{check.rows:,} {check.source} rows"
    )


def _answers(source: str, changes: Changes) -> str:
    return f"changes the answers to {changes.answers:,} of {changes.rows:,} {source} rows"


def _shifts(changes: Changes) -> str:
    return f"shifts an answer by {changes.mean_shift:.3f} on average, and by over {changes.high_shift:.3f} in 1%"
