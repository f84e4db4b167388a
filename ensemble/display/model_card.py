"""The model card of an export."""

from collections.abc import Iterator

from ensemble.display.onnx_check import check_table, loss_warning
from ensemble.display.plain_example import plain_example
from ensemble.display.summary import methods_table, verdict
from ensemble.kinds import calibration_of, ensemble_kind
from ensemble.members.base import StoredModel
from ensemble.record import UNFINISHED, Ensemble
from tune_almen.formatting import TextTable, markdown_text
from tune_almen.kinds import kind_of

_TORCH_USE = ("```sh\ntune-almen predict THIS_FOLDER new.csv --out predictions.csv\n```",)
_ONNX_USE = (
    "It needs Python 3.11 or newer, and neither tune-almen nor torch. In this folder:",
    "```sh\npip install -r requirements.txt\npython predict.py new.csv --out predictions.csv\n```",
    "Or from Python, which gives a dict for each row:",
    '```python\nfrom predict import load\n\nanswers = load().predict("new.csv")  # Or a list of rows.\n```',
)


def model_card(ensemble: Ensemble, models: dict[str, StoredModel]) -> str:
    task, result = ensemble.task, ensemble.result
    job, columns = ensemble_kind(task).job, ", ".join((*task.text_columns, *task.choice_columns))
    labels = ", ".join(kind_of(task).shown_labels(task))
    subset = " The test rows are a subset of the test set." if ensemble.test_is_subset else ""
    rows = " and ".join(f"{count:,} {split}" for split, count in ensemble.rows.items())
    members = [
        {"member": name, "weight": f"{result.weights[name]:.3f}", **each.card_cells()} for name, each in models.items()
    ]
    sections = [
        f"# An ensemble for the task {markdown_text(task.name)}",
        markdown_text(f"Made with tune-almen. It {job} ({labels}), from the columns {columns}."),
        *(_ONNX_USE if ensemble.onnx else _TORCH_USE),
        "## Results",
        *[f"**Caution:** {UNFINISHED}"] * ensemble.is_of_unfinished_search,
        *map(markdown_text, verdict(ensemble)),
        f"The metric is {ensemble.metric}, on {rows} rows.{subset}",
        methods_table(ensemble).markdown(),
        *_onnx_check(ensemble),
        "## Members",
        TextTable("", members).markdown(),
        f"{ensemble_kind(task).describe_calibration(calibration_of(ensemble))} `ensemble.json` has the exact figures.",
        *(() if ensemble.onnx else plain_example(ensemble, models)),
        "## Limits",
        "The scores hold for text like the dev and test rows. The members inherit the biases and the licences of their "
        "backbones and of the training data.",
    ]
    return "\n\n".join(sections) + "\n"


def _onnx_check(ensemble: Ensemble) -> Iterator[str]:
    if (onnx := ensemble.onnx) is None:
        return
    yield "## The ONNX graphs"
    yield f"The scores above are those of the models in torch. The graphs are in {'int8' if onnx.int8 else 'float32'}."
    if onnx.check is None:
        yield "**Caution:** they were not checked on labelled rows."
        return
    table = check_table(ensemble, onnx.check, onnx.int8)
    yield from (markdown_text(table.title), table.markdown())
    if warning := onnx.int8 and loss_warning(ensemble, onnx.check):
        yield f"**Caution:** {markdown_text(warning)}"
    if onnx.check.source == "dev":
        yield "The ensemble was fitted to these rows, so the two scores serve only to compare the formats."
