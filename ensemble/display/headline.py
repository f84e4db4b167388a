"""The result of a fit, in the few lines that a user reads first."""

from collections.abc import Iterator

from almen_runtime.wording import counted
from ensemble.display.abstention import promise_lines
from ensemble.methods.combiners import COMBINERS
from ensemble.record import Ensemble
from tune_almen.kinds import metric_of


def headline(ensemble: Ensemble) -> list[str]:
    """The score on new rows with its interval, what bears on it, what was chosen, and when it abstains."""
    return [score_line(ensemble), *beside_the_score(ensemble), choice_line(ensemble), *promise_lines(ensemble)]


def beside_the_score(ensemble: Ensemble) -> Iterator[str]:
    """What the checks of the rows found, and the scores that the given files would have had without them."""
    yield from ensemble.findings
    metric = metric_of(ensemble.task)
    for split, overlap in ensemble.overlaps.items():
        if overlap.leaves_too_few:
            yield f"That leaves too few {split} rows to score, so the score is the one expected from dev."
        if overlap.whole_score is not None and (split == "test" or ensemble.result.test is None):
            yield (
                f"On all {counted(ensemble.rows[split], f'{split} row')}, overlaps included, the "
                f"{metric.title} is {metric.show(overlap.whole_score)}."
            )


def scored_rows(ensemble: Ensemble, split: str) -> str:
    """How many, in words."""
    rows = counted(ensemble.scored_rows[split], "row")
    return f"{rows} in {counted(ensemble.groups[split], 'group')}" if split in ensemble.groups else rows


def score_line(ensemble: Ensemble) -> str:
    """The score on test, or without test labels the one that cross-validation expects."""
    metric, result = metric_of(ensemble.task), ensemble.result
    if result.test_interval is None:
        return expected_line(ensemble)
    low, high = map(metric.show, result.test_interval)
    rows = scored_rows(ensemble, "test")
    return f"Test {metric.title}: {metric.show(result.test)}, 95% interval {low} to {high}, on {rows}."


def expected_line(ensemble: Ensemble) -> str:
    metric = metric_of(ensemble.task)
    expected = f"Expected {metric.title}: {metric.show(ensemble.expected)}, by cross-validation on dev."
    if ensemble.expected_interval is None:
        return expected
    low, high = map(metric.show, ensemble.expected_interval)
    count = ensemble.scored_rows.get("test")
    rows = "new rows" if count is None else f"the {counted(count, 'test row')}"
    return f"{expected} If {rows} are like those of dev, their score should lie from {low} to {high} (95%)."


def choice_line(ensemble: Ensemble) -> str:
    needed = ensemble.needed
    models = needed[0].name if len(needed) == 1 else f"{len(needed)} of {len(ensemble.members)} members"
    return f"Chosen: {ensemble.chosen}, {COMBINERS[ensemble.chosen].summary} ({models})."
