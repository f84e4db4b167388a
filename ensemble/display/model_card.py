"""The model card of an export."""

from ensemble.display.plain_example import plain_example
from ensemble.display.summary import methods_table, verdict
from ensemble.fitting.record import UNFINISHED, Ensemble
from ensemble.kinds import calibration_of, ensemble_kind
from ensemble.members.base import StoredModel
from tune_almen.formatting import TextTable, markdown_text
from tune_almen.kinds import kind_of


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
        "```sh\ntune-almen predict THIS_FOLDER new.csv --out predictions.csv\n```",
        "## Results",
        *[f"**Caution:** {UNFINISHED}"] * ensemble.is_of_unfinished_search,
        *map(markdown_text, verdict(ensemble)),
        f"The metric is {ensemble.metric}, on {rows} rows.{subset}",
        methods_table(ensemble).markdown(),
        "## Members",
        TextTable("", members).markdown(),
        f"{ensemble_kind(task).describe_calibration(calibration_of(ensemble))} `ensemble.json` has the exact figures.",
        *plain_example(ensemble, models),
        "## Limits",
        "The scores hold for text like the dev and test rows. The members inherit the biases and the licences of their "
        "backbones and of the training data.",
    ]
    return "\n\n".join(sections) + "\n"
