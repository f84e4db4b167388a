"""How an ensemble does on each of several labels, and which it gives in place of which."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from almen_runtime.wording import counted
from ensemble.display.class_scores import score_rows
from ensemble.kinds import ensemble_kind
from reports.blocks import Block, Table
from reports.report_data import AnswersShown
from reports.sections.mistakes import MISTAKES
from tune_almen.formatting import TextTable
from tune_almen.kinds.multi_label import average_precisions, label_counts

_PAIRS = 15
"""As many lines as the table of mistakes has."""


def label_set_blocks(data: AnswersShown) -> Iterator[Block]:
    names, labels = data.ensemble.task.labels, data.labels
    answers, chances = data.predictions, data.answered.probabilities
    more = {
        "average precision": [
            "-" if np.isnan(each) else f"{100 * each:.1f}" for each in average_precisions(chances, labels)
        ],
        "threshold": [f"{each:.2f}" for each in expit(data.ensemble.result.details)],
    }
    rows = score_rows("label", names, *label_counts(answers, labels), more)
    yield Table("labels", TextTable(f"Every label on {data.split}, from the lowest F1", rows))

    missed, wrong = labels & ~answers, answers & ~labels
    pairs = ensemble_kind(data.ensemble.task).confusions(data.ensemble.task, answers, labels).most_common(_PAIRS)
    rows = [{"missed": true, "given instead": given, "rows": str(count)} for (true, given), count in pairs]
    if rows:
        note = (
            "A pair counts the rows that lack the first label, which they have, and got the second, which they don't."
        )
        yield Table("confused-pairs", TextTable(f"The labels most confused on {data.split}", rows), note)

    sureness = np.where(missed | wrong, np.abs(labels - chances), 0).max(axis=1)
    faulty = np.flatnonzero((missed | wrong).any(axis=1))
    rows = [
        {
            "id": data.answered.ids[row],
            "text": data.text(data.answered.ids[row]),
            "labels": ", ".join(names[label] for label in np.flatnonzero(labels[row])) or "(none)",
            "predicted": ", ".join(names[label] for label in np.flatnonzero(answers[row])) or "(none)",
        }
        for row in faulty[np.argsort(-sureness[faulty], kind="stable")][:MISTAKES]
    ]
    if rows:
        yield Table(
            "mistakes", TextTable(f"The most confident of {counted(len(faulty), 'wrong row')} on {data.split}", rows)
        )
