"""The result of a fit, in the few lines that a user reads first."""

from almen_runtime.wording import counted
from ensemble.methods.combiners import COMBINERS
from ensemble.record import Ensemble
from tune_almen.kinds import metric_of


def headline(ensemble: Ensemble) -> list[str]:
    """The score on new rows with its interval, and what was chosen."""
    return [score_line(ensemble), choice_line(ensemble)]


def score_line(ensemble: Ensemble) -> str:
    """The score on test, or without test labels the one that cross-validation expects."""
    metric, result = metric_of(ensemble.task), ensemble.result
    if result.test_interval is None:
        return expected_line(ensemble)
    low, high = map(metric.show, result.test_interval)
    rows = counted(ensemble.rows["test"], "row")
    return f"Test {metric.title}: {metric.show(result.test)}, 95% interval {low} to {high}, on {rows}."


def expected_line(ensemble: Ensemble) -> str:
    metric = metric_of(ensemble.task)
    expected = f"Expected {metric.title}: {metric.show(ensemble.result.cv)}, by cross-validation on dev."
    if ensemble.expected_interval is None:
        return expected
    low, high = map(metric.show, ensemble.expected_interval)
    rows = f"the {counted(ensemble.rows['test'], 'test row')}" if "test" in ensemble.rows else "new rows"
    return f"{expected} If {rows} are like those of dev, their score should lie from {low} to {high} (95%)."


def choice_line(ensemble: Ensemble) -> str:
    needed = ensemble.needed
    models = needed[0].name if len(needed) == 1 else f"{len(needed)} of {len(ensemble.members)} members"
    return f"Chosen: {ensemble.chosen}, {COMBINERS[ensemble.chosen].summary} ({models})."
