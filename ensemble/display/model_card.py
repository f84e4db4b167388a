"""The model card of an export."""

from ensemble.display.plain_example import plain_example
from ensemble.display.summary import methods_table, verdict
from ensemble.fitting.record import UNFINISHED, Ensemble
from ensemble.kinds import ensemble_kind
from ensemble.members.base import StoredModel
from tune_almen.formatting import TextTable, markdown_text


def model_card(ensemble: Ensemble, models: dict[str, StoredModel]) -> str:
    task, result = ensemble.task, ensemble.result
    job, columns = ensemble_kind(task).job, ", ".join((*task.text_columns, *task.choice_columns))
    subset = " The test rows are a subset of the test set." if ensemble.test_is_subset else ""
    rows = " and ".join(f"{count:,} {split}" for split, count in ensemble.rows.items())
    members = [
        {"member": name, "weight": f"{result.weights[name]:.3f}", **each.card_cells()} for name, each in models.items()
    ]
    sections = [
        f"# An ensemble for the task {markdown_text(task.name)}",
        markdown_text(f"Made with tune-almen. It {job} ({', '.join(task.labels)}), from the columns {columns}."),
        "```sh\ntune-almen predict THIS_FOLDER new.csv --out predictions.csv\n```",
        "## Results",
        *[f"**Caution:** {UNFINISHED}"] * ensemble.is_of_unfinished_search,
        *map(markdown_text, verdict(ensemble)),
        f"The metric is {ensemble.metric}, on {rows} rows.{subset}",
        methods_table(ensemble).markdown(),
        "## Members",
        TextTable("", members).markdown(),
        f"The combined logits are divided by {result.temperature:.4g}"
        + (f", and {result.bias:.4g} is added to the positive class's," if result.bias else "")
        + " to give calibrated probabilities. `ensemble.json` has the exact figures.",
        *plain_example(ensemble, models),
        "## Limits",
        "The scores hold for text like the dev and test rows. The members inherit the biases and the licences of their "
        "backbones and of the training data.",
    ]
    return "\n\n".join(sections) + "\n"
