"""The papers' results, beside a run's own."""

from collections.abc import Iterator
from dataclasses import dataclass

from ensemble.fitting.record import Ensemble, Figures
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
PAPERS = {
    "comve-a": Paper(
        _ALMEN,
        ("test",),
        "accuracy",
        {
            "RoBERTa-large": ("95.9",),
            "DeBERTa-large": ("96.7",),
            "ELECTRA-large": ("92.6",),
            "ALMEn": ("97.9",),
            "Humans": ("99.1",),
            "CN-HIT-IT.NLP": ("97.0",),
            "ECNU": ("96.7",),
            "IIE-NLP-NUT": ("96.4",),
            "Solomon": ("96.0",),
            "QiaoNing": ("95.9",),
            "JUST": ("89.1",),
        },
    ),
    "comve-b": Paper(
        _ALMEN,
        ("test",),
        "accuracy",
        {
            "RoBERTa-large": ("92.4",),
            "DeBERTa-large": ("94.2",),
            "ELECTRA-large": ("92.8",),
            "ALMEn": ("95.4",),
            "Humans": ("97.8",),
            "CN-HIT-IT.NLP": ("94.8",),
            "ECNU": ("95.0",),
            "IIE-NLP-NUT": ("94.3",),
            "Solomon": ("94.0",),
            "QiaoNing": ("90.8",),
        },
    ),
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
    metric, own = metric_named(paper.metric), "this run" + ", on a subset" * bool(subsets)
    headings = [{"test": metric.title, "f1": "F1"}.get(name, name) for name in paper.measures]

    def scores(figures: Figures) -> tuple[str, ...]:
        return tuple(metric.show(getattr(figures, name)) for name in paper.measures)

    best = next(member for member in ensemble.members if member.name == ensemble.sizes[0].added)
    rows = [
        (f"Ensemble ({ensemble.chosen})", own, scores(ensemble.result)),
        (f"Best member, {best.name}", own, scores(best)),
    ]
    for each in ensemble.separate:
        setting = show_setting(each.setting)
        rows += [
            (f"One model, {setting}", own, scores(each.one_model)),
            (f"Max ensemble, {setting}", own, scores(each.max.untuned)),
        ]
    rows += [(system, "published", figures) for system, figures in paper.results.items()]
    listed = [
        {"system": system, "source": source, **dict(zip(headings, cells, strict=True))}
        for system, source, cells in rows
    ]
    note = f"Published rows are from {paper.source}, and were not produced here."
    if subsets:
        note += f" This run used {' and '.join(subsets)}, so its rows do not compare with them on equal terms."
    yield Table("published", TextTable("Test scores", listed), note)
