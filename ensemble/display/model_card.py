"""The model card of an export."""

from collections.abc import Iterator

from ensemble.display.disclosure import disclosure
from ensemble.display.headline import headline
from ensemble.display.onnx_check import check_table, precision_lines
from ensemble.display.plain_example import plain_example
from ensemble.display.remarks import caveats, comparisons, fit_remarks
from ensemble.display.shares import ShownShares
from ensemble.display.tables import methods_table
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


def model_card(ensemble: Ensemble, models: dict[str, StoredModel], has_sketch: bool) -> str:
    task = ensemble.task
    job, columns = ensemble_kind(task).job, ", ".join(task.inputs)
    labels = ", ".join(kind_of(task).shown_labels(task))
    sections = [
        f"# An ensemble for the task {markdown_text(task.name)}",
        markdown_text(f"Made with tune-almen. It {job} ({labels}), from the columns {columns}."),
        *_result(ensemble),
        "## Use",
        *(_ONNX_USE if ensemble.onnx else _TORCH_USE),
        *_members(ensemble, models),
        *_scores(ensemble),
        *_onnx_check(ensemble),
        *(() if ensemble.onnx else plain_example(ensemble, models)),
        "## What it can reveal",
        disclosure(ensemble, has_sketch),
        "## Limits",
        "The scores hold for text like the dev and test rows. The members inherit the biases and the licences of their "
        "backbones and of the training data.",
    ]
    return "\n\n".join(sections) + "\n"


def _result(ensemble: Ensemble) -> Iterator[str]:
    yield from map(markdown_text, headline(ensemble))
    if ensemble.test_is_subset:
        yield "The test rows are a subset of the test set."
    if ensemble.is_of_unfinished_search:
        yield f"**Caution:** {UNFINISHED}"


def _members(ensemble: Ensemble, models: dict[str, StoredModel]) -> Iterator[str]:
    shares = ShownShares.of(ensemble)
    rows = [
        {"member": name, shares.heading: shares.cell(name), **models[name].card_cells()}
        for name in shares.values
        if name in models
    ]
    calibration = ensemble_kind(ensemble.task).describe_calibration(calibration_of(ensemble))
    yield "## Members"
    yield TextTable("", rows).markdown()
    yield f"{shares.note} {calibration} `ensemble.json` has the exact figures."


def _scores(ensemble: Ensemble) -> Iterator[str]:
    rows = " and ".join(f"{count:,} {split}" for split, count in ensemble.scored_rows.items())
    yield "## Results"
    yield f"The metric is {ensemble.metric}, on {rows} rows."
    yield methods_table(ensemble).markdown()
    yield from map(markdown_text, [*comparisons(ensemble), *fit_remarks(ensemble), *caveats(ensemble)])


def _onnx_check(ensemble: Ensemble) -> Iterator[str]:
    if (onnx := ensemble.onnx) is None:
        return
    yield "## The ONNX graphs"
    yield markdown_text(" ".join(["The scores above are those of the models in torch.", *precision_lines(onnx)]))
    if onnx.check is None:
        yield "**Caution:** they were not checked on labelled rows."
        return
    table = check_table(ensemble, onnx.check, onnx.precision)
    yield from (markdown_text(table.title), table.markdown())
    if onnx.check.source == "dev":
        yield "The ensemble was fitted to these rows, so the two scores serve only to compare the formats."
