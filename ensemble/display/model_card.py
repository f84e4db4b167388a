"""The model card of an export."""

import json
from pathlib import Path

from ensemble.display.summary import methods_table, verdict
from ensemble.fitting.record import Ensemble
from tune_almen.formatting import TextTable, markdown_text
from tune_almen.store.ensembles import EnsembleFolder
from tune_almen.store.members import Member

_CLASSIFIER = """\
inputs = tokenizer({texts}, truncation=True, max_length={max_length}, return_tensors="pt")
logits = model(**inputs).logits[0]  # One for each label."""
_CHOOSER = """\
options = ["the first option, in the template", "the second"]
inputs = tokenizer({texts}, padding=True, truncation=True, max_length={max_length}, return_tensors="pt")
logits = model(**inputs).logits[:, 0]  # One for each option. The largest is the answer."""


def model_card(ensemble: Ensemble, folder: EnsembleFolder, members: dict[str, Member]) -> str:
    task, result = ensemble.task, ensemble.result
    job = "picks one of a row's options" if task.kind == "choice" else "gives a row one of its labels"
    columns = ", ".join((*task.text_columns, *task.choice_columns))
    subset = " The test rows are a subset of the test set." if ensemble.test_is_subset else ""
    rows = " and ".join(f"{count:,} {split}" for split, count in ensemble.rows.items())
    first = ensemble.needed[0].name
    sections = [
        f"# An ensemble for the task {markdown_text(task.name)}",
        markdown_text(f"Made with tune-almen. It {job} ({', '.join(task.labels)}), from the columns {columns}."),
        "```sh\npython -m ensemble.predict THIS_FOLDER new.csv --out predictions.csv\n```",
        "## Results",
        *map(markdown_text, verdict(ensemble)),
        f"The metric is {ensemble.metric}, on {rows} rows.{subset}",
        methods_table(ensemble).markdown(),
        "## Members",
        TextTable("", [_member_row(ensemble, name, member) for name, member in members.items()]).markdown(),
        f"The combined logits are divided by {result.temperature:.4g}"
        + (f", and {result.bias:.4g} is added to the positive class's," if result.bias else "")
        + " to give calibrated probabilities. `ensemble.json` has the exact figures.",
        "## One member in plain transformers",
        "Clean the text and fill in the template as the table says. The outputs are then the member's stored logits, "
        "for any row within the max length.",
        _example(folder.member_folder(first).relative_to(folder.path), members[first]),
        "## Limits",
        "The scores hold for text like the dev and test rows. The members inherit the biases and the licences of their "
        "backbones and of the training data.",
    ]
    return "\n\n".join(sections) + "\n"


def _member_row(ensemble: Ensemble, name: str, member: Member) -> dict[str, str]:
    info, setting = member.info, member.info.setting
    others = {key: value for key, value in setting.items() if key not in ("max_length", "cleaning", "template")}
    return {
        "member": name,
        "weight": f"{ensemble.result.weights[name]:.3f}",
        # A card gets published, and a local path says more about its author than about the model.
        "backbone": Path(info.backbone).name if Path(info.backbone).is_absolute() else info.backbone,
        "seed": str(info.seed),
        "max length": str(setting["max_length"]),
        "cleaning": str(setting.get("cleaning", "none")),
        "template": setting.get("template", info.task.template) or "none",
        "training": ", ".join(f"{key} = {value}" for key, value in {**others, "step": info.step}.items()),
    }


def _example(place: Path, member: Member) -> str:
    task = member.info.task
    template = member.info.setting.get("template", task.template)
    is_pair = not template and len(task.text_columns) + (task.kind == "choice") > 1
    if task.kind == "choice":
        usage, texts = _CHOOSER, '["the context"] * len(options), options' if is_pair else "options"
    else:
        usage, texts = _CLASSIFIER, '"the first text", "the second"' if is_pair else '"a text"'
    return f"""\
```python
from transformers import AutoModelForSequenceClassification, AutoTokenizer

folder = {json.dumps(Member(place, member.info).model_folder.as_posix(), ensure_ascii=False)}
tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForSequenceClassification.from_pretrained(folder)
{usage.format(texts=texts, max_length=member.info.setting["max_length"])}
```"""
