"""What an ONNX export's check found, for the terminal and the model card."""

from ensemble.record import Ensemble, OnnxCheck
from tune_almen.formatting import TextTable
from tune_almen.kinds import metric_of

MOST_LOSS = 0.005
"""That int8 may cost without a warning: half a point, or that share of a score such as RMSE."""


def check_table(ensemble: Ensemble, check: OnnxCheck, int8: bool) -> TextTable:
    metric = metric_of(ensemble.task)
    lines = {
        f"ONNX, {'int8' if int8 else 'float32'}": (check.score, check.rows_per_second, check.single_seconds),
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


def loss_warning(ensemble: Ensemble, check: OnnxCheck) -> str | None:
    metric = metric_of(ensemble.task)
    loss = metric.sign * (check.torch_score - check.score)
    if loss <= MOST_LOSS * (1 if metric.higher_is_better else abs(check.torch_score)) + 1e-12:
        return None
    return (
        f"int8 takes the {metric.title} from {metric.show(check.torch_score)} to {metric.show(check.score)} on "
        f"{check.rows:,} {check.source} rows. If that is too much, export without --int8."
    )
