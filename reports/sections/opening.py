"""The top of the page: the result in a few cards, and any reason not to take it at face value."""

from collections.abc import Iterator
from typing import NamedTuple

from almen_runtime.wording import counted, duration
from ensemble.display.abstention import percent
from ensemble.display.headline import beside_the_score, scored_rows
from ensemble.record import Ensemble
from reports.report_data import ReportData
from tune_almen.findings import findings
from tune_almen.kinds import metric_of


class Card(NamedTuple):
    label: str
    value: str
    detail: str


def cards(data: ReportData) -> Iterator[Card]:
    if (ensemble := data.ensemble) is not None:
        yield _score(ensemble)
        members = f"{len(ensemble.needed)} of {counted(len(ensemble.members), 'member')}"
        yield Card("Chosen", ensemble.chosen, members)
        if promise := ensemble.abstention:
            detail = f"of rows like dev, with a precision of at least {percent(promise.min_precision)}"
            yield Card("Answers", f"{promise.dev.share:.0%}", detail)
        yield from _comparisons(ensemble)
    if data.runs:
        seconds = sum(run.record["seconds"] for run in data.runs)
        yield Card("Search time", duration(seconds), counted(len(data.trials), "trial"))


def _score(ensemble: Ensemble) -> Card:
    metric, result = metric_of(ensemble.task), ensemble.result
    if result.test_interval is not None:
        low, high = map(metric.show, result.test_interval)
        detail = f"95% interval {low} to {high}, on {scored_rows(ensemble, 'test')}"
        return Card(f"Test {metric.title}", metric.show(result.test), detail)
    detail = "there are no test scores"
    if ensemble.expected_interval is not None:
        low, high = map(metric.show, ensemble.expected_interval)
        detail = f"expect {low} to {high} on new rows"
    return Card(f"Expected {metric.title}", metric.show(ensemble.expected), detail)


def _comparisons(ensemble: Ensemble) -> Iterator[Card]:
    metric, gain = metric_of(ensemble.task), ensemble.gain
    if ensemble.is_best_member_alone:
        yield Card("Against the best member", "the same", "that member alone was chosen")
    elif gain is not None:
        difference, low, high = map(metric.show_difference, (gain.difference, *gain.interval))
        detail = f"95% interval {low} to {high}"
        if gain.could_be_chance:
            detail += ": it could be chance"
        if not metric.higher_is_better:
            detail += ". Lower is better"
        yield Card("Against the best member", difference, detail)
    if floor := ensemble.floor:
        score = floor.cv if floor.test is None else floor.test
        yield Card("The floor to beat", metric.show(score), f"the best quick member, {floor.name}")


def cautions(data: ReportData) -> Iterator[str]:
    if data.ensemble is not None:
        yield from beside_the_score(data.ensemble)
    elif (checks := data.runs[0].checks) is not None:
        yield from findings(checks, data.task)
    if data.task.name == "demo":
        yield "The demo data is model-written and model-labelled, so its scores say nothing about other data."
    if not all(run.finished for run in data.runs):
        yield "The search is not finished."
    elif data.ensemble is not None and data.ensemble.is_of_unfinished_search:
        yield "The search was not finished when the ensemble was fitted."
    if data.ensemble is None:
        yield "There is no ensemble yet. Fit one with tune-almen fit, and write the report again."
    elif data.ensemble.result.test is None:
        yield "There are no test scores, so answers are examined on dev, where the ensemble looks better than it is."
    if data.ensemble is not None and len(data.runs) < len(data.ensemble.runs):
        yield "A run of this ensemble was not found, so its search, and any subset that it used, are not shown."
    for run in data.runs:
        for warning in run.record.get("doubts", ()):
            yield warning[0].upper() + warning[1:]
    if data.stale:
        yield "The ensemble is stale: members have changed since it was fitted. Fit it again."
    if subsets := data.subsets:
        yield f"The run used {' and '.join(subsets)}."
