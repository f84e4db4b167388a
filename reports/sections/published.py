"""The papers' results, beside a run's own."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ensemble.record import Ensemble, Figures
from reports.blocks import Table
from tune_almen.formatting import TextTable, show_setting
from tune_almen.metrics import metric_named


@dataclass(frozen=True)
class Paper:
    source: str
    measures: tuple[str, ...]
    """Fields of `Figures`."""
    metric: str
    results: dict[str, tuple[str, ...]]
    """Test scores in points, to the digits that were published."""


_ALMEN = "Huy, Phuong and Bach, arXiv 2204.03324"
_COMVE = {
    "RoBERTa-large": ("95.9", "92.4"),
    "DeBERTa-large": ("96.7", "94.2"),
    "ELECTRA-large": ("92.6", "92.8"),
    "ALMEn": ("97.9", "95.4"),
    "Humans": ("99.1", "97.8"),
    "CN-HIT-IT.NLP": ("97.0", "94.8"),
    "ECNU": ("96.7", "95.0"),
    "IIE-NLP-NUT": ("96.4", "94.3"),
    "Solomon": ("96.0", "94.0"),
    "QiaoNing": ("95.9", "90.8"),
    "JUST": ("89.1", ""),
}
"""Each system's accuracy in subtasks A and B."""
PAPERS = {
    "comve-a": Paper(_ALMEN, ("test",), "accuracy", {system: (a,) for system, (a, _) in _COMVE.items()}),
    "comve-b": Paper(_ALMEN, ("test",), "accuracy", {system: (b,) for system, (_, b) in _COMVE.items() if b}),
    "counterfactual": Paper(
        'Li, Wu, Wang and Ding, "Lee at SemEval-2020 Task 5", and the task\'s results',
        ("precision", "recall", "f1"),
        "f1",
        {
            "ALBERT, original data": ("78", "76", "77"),
            "ALBERT, undersampled": ("79", "78", "78"),
            "ALBERT, oversampled": ("77", "78", "77"),
            "Max ensemble, original data": ("84", "82", "83"),
            "Max ensemble, undersampled": ("85", "84", "85"),
            "Max ensemble, oversampled": ("85", "84", "84"),
            "HIT-SCIR": ("-", "-", "90.9"),
            "BUT-FIT": ("-", "-", "90.3"),
        },
    ),
}


def published_blocks(ensemble: Ensemble, subsets: list[str]) -> Iterator[Table]:
    """`subsets` says which splits the run cut, in words."""
    paper = PAPERS.get(ensemble.task.name)
    if paper is None or ensemble.metric != paper.metric or ensemble.result.test is None:
        return
    metric = metric_named(paper.metric)
    own = "this run, on a subset" if subsets else "this run"
    headings = [{"test": metric.title, "f1": "F1"}.get(name, name) for name in paper.measures]

    def row(system: str, source: str, scores: Iterable[str]) -> dict[str, str]:
        return {"system": system, "source": source, **dict(zip(headings, scores, strict=True))}

    def own_row(system: str, figures: Figures) -> dict[str, str]:
        return row(system, own, (metric.show(getattr(figures, name)) for name in paper.measures))

    best = next(member for member in ensemble.members if member.name == ensemble.sizes[0].added)
    rows = [own_row(f"Ensemble ({ensemble.chosen})", ensemble.result), own_row(f"Best member, {best.name}", best)]
    for each in ensemble.separate:
        rows.append(own_row(f"One model, {show_setting(each.setting)}", each.one_model))
        rows.append(own_row(f"Max ensemble, {show_setting(each.setting)}", each.max.untuned))
    rows += [row(system, "published", scores) for system, scores in paper.results.items()]
    note = f"Published rows are from {paper.source}, and were not produced here."
    if subsets:
        note += f" This run used {' and '.join(subsets)}, so its rows do not compare with them on equal terms."
    yield Table("published", TextTable("Test scores", rows), note)
