"""The model card's code, which gives what `predict` gives with transformers alone."""

import re
from collections.abc import Iterator

from almen_runtime.rows.task_info import TaskInfo
from ensemble.kinds import calibration_of, ensemble_kind
from ensemble.members.base import PlainCheckpoint, StoredModel
from ensemble.methods.combiners import combiner_named
from ensemble.record import Ensemble


def plain_example(ensemble: Ensemble, models: dict[str, StoredModel]) -> Iterator[str]:
    """The card's paragraphs. Where the whole ensemble needs this package, they show one member, and say so."""
    task, kind = ensemble.task, ensemble_kind(ensemble.task)
    plain = {name: found for name, model in models.items() if (found := model.plain_checkpoint())}
    if not plain:
        return
    merge = kind.example_merges.get(combiner_named(ensemble.chosen).merge)
    if merge and all(name in plain and _has_same_logits(model.task, task) for name, model in models.items()):
        weights = [ensemble.result.weights[name] for name in plain]
        answer = kind.example_answer(task, calibration_of(ensemble))
        ending = f"weights = torch.tensor({weights!r})\nlogits = {merge}\n{answer}"
        yield "## In plain transformers"
        yield "Run in this folder, this answers as `predict` does, for a row within the max length."
    else:
        plain, ending = dict([next(iter(plain.items()))]), "logits = each[0]"
        yield "## One member in plain transformers"
        yield (
            "Run in this folder, this gives one member's answers. They are **not calibrated, and not the ensemble's**, "
            "for which there is `tune-almen predict`."
        )
    if ensemble.abstention:
        yield "It **never abstains**, so the promised precision does not hold for it."
    if any(each.cleaning != "none" for each in plain.values()):
        yield "It leaves out the cleaning in the table above, so it holds only for texts that this leaves alone."
    members = list(plain.values())
    code = kind.example_of_one_member(members[0].folder) or f"{_scoring(kind.example_row(task), members)}\n{ending}"
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))  # A label may hold backticks.
    yield f"{fence}python\n{code}\n{fence}"


def _has_same_logits(own: TaskInfo, task: TaskInfo) -> bool:
    return (own.labels, own.log_shift) == (task.labels, task.log_shift)


def _scoring(sequences: list[dict[str, str]], members: list[PlainCheckpoint]) -> str:
    listed = "".join(f"    {each[:3]!r},\n" for each in members)
    return f"""\
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

row = {sequences!r}
members = [  # The folder, the max length and the template.
{listed}]
each = []
for folder, max_length, template in members:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSequenceClassification.from_pretrained(folder).requires_grad_(False)
    texts = [[template.format(**parts)] if template else parts.values() for parts in row]
    inputs = [tokenizer(*text, truncation=True, max_length=max_length, return_tensors="pt") for text in texts]
    each.append(torch.cat([model(**one).logits[0] for one in inputs]))
each = torch.stack(each)"""
