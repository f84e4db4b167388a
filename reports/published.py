"""The papers' results, beside a run's own."""

from collections.abc import Iterator
from dataclasses import dataclass

from ensemble.record import Ensemble, Figures
from reports.blocks import Table
from tune_almen.listing import Listing
from tune_almen.metrics import metric_named


@dataclass(frozen=True)
class Paper:
    source: str
    measures: tuple[str, ...]
    """Fields of `Figures`."""
    metric: str
    results: dict[str, tuple[str, ...]]
    """Test scores in points, to the digits that were published."""


def _comve(scores: str) -> Paper:
    systems: tuple[str, ...] = (
        "RoBERTa-large",
        "DeBERTa-large",
        "ELECTRA-large",
        "ALMEn",
        "Humans",
        "CN-HIT-IT.NLP",
        "ECNU",
    )
    systems += ("IIE-NLP-NUT", "Solomon", "QiaoNing", "JUST")
    results: dict[str, tuple[str, ...]] = {
        system: (score,) for system, score in zip(systems, scores.split(), strict=False)
    }
    return Paper("Huy, Phuong and Bach, arXiv 2204.03324", ("test",), "accuracy", results)


PAPERS = {
    "comve-a": _comve("95.9 96.7 92.6 97.9 99.1 97.0 96.7 96.4 96.0 95.9 89.1"),
    "comve-b": _comve("92.4 94.2 92.8 95.4 97.8 94.8 95.0 94.3 94.0 90.8"),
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

    best = max(ensemble.members, key=lambda member: member.dev)
    rows = [
        (f"Ensemble ({ensemble.chosen})", own, scores(ensemble.result)),
        (f"Best member, {best.name}", own, scores(best)),
    ]
    for each in ensemble.separate:
        setting = ", ".join(f"{key} {value}" for key, value in each.setting.items())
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
    yield Table("published", Listing("Test scores", listed), note)
