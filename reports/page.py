"""The HTML page: the answer first, then the sections."""

import base64
import warnings
from collections import Counter
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

import jinja2
import matplotlib

from ensemble.summary import verdict
from reports.blocks import STYLE, Block, Picture
from reports.ensemble_blocks import ensemble_blocks
from reports.mistakes import mistake_blocks
from reports.overlap import overlap_blocks
from reports.published import published_blocks
from reports.search_blocks import search_blocks
from reports.subject import Subject
from search_spaces.paths import user_path
from tune_almen.command import duration
from tune_almen.listing import counted
from tune_almen.metrics import metric_named
from tune_almen.store.files import check_folder_can_be_made
from tune_almen.store.report_files import write_report


def report(place: str | Path, *, out: str | Path | None = None) -> Path:
    """Write the report of a run, or of a folder that `ensemble.fit` wrote, into that folder or `out`.

    Returns the path of the page.
    """
    subject = Subject.open(place)
    folder = subject.folder if out is None else user_path(out)
    check_folder_can_be_made(folder)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # Only the PNG files depend on matplotlib's font.
        parts = sections(subject)
        files = {name: data for blocks in parts.values() for block in blocks for name, data in block.files().items()}
    template = (resources.files("reports") / "page.html").read_text(encoding="utf-8")
    page = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(template)
    html = page.render(
        title=subject.folder.resolve().name,
        task=subject.task.name,
        figures=list(_headline(subject)),
        cautions=list(_cautions(subject)),
        sentences=[*(verdict(subject.ensemble) if subject.ensemble else []), *_work_saved(subject)],
        sections={title: blocks for title, blocks in parts.items() if blocks},
        image=lambda block: isinstance(block, Picture) and base64.b64encode(files[f"{block.name}.svg"]).decode(),
    )
    return write_report(folder, html, files)


def sections(subject: Subject) -> dict[str, list[Block]]:
    ensemble, answered, split = subject.ensemble, subject.answered, subject.split
    found: dict[str, list[Block]] = {}
    if ensemble is not None:
        found["Beside the published results"] = list(published_blocks(ensemble, _subsets(subject)))
        found["The ensemble"] = list(ensemble_blocks(ensemble))
    if ensemble is not None and answered is not None:
        found[f"Its answers on {split}"] = [
            *overlap_blocks(ensemble, answered, split),
            *mistake_blocks(ensemble, answered, split, subject.texts()),
        ]
    return found | {"The search": list(search_blocks(subject))}


def _subsets(subject: Subject) -> list[str]:
    cut = (
        f"{run.record['rows'][split]:,} of {whole:,} {split} rows"
        for run in subject.runs
        for split, whole in run.record.get("subset_of", {}).items()
    )
    return list(dict.fromkeys(cut))


def _headline(subject: Subject) -> Iterator[tuple[str, str, str]]:
    """Each large figure's label, value and detail."""
    if (ensemble := subject.ensemble) is not None:
        metric, result, gain = metric_named(ensemble.metric), ensemble.result, ensemble.gain
        yield "Ensemble", ensemble.chosen, f"{len(ensemble.needed)} of {counted(len(ensemble.members), 'member')}"
        if result.test_interval is None:
            yield f"Cross-validated {metric.title}", metric.show(result.cv), "there are no test scores"
        else:
            yield (
                f"Test {metric.title}",
                metric.show(result.test),
                "95% interval {} to {}".format(*map(metric.show, result.test_interval)),
            )
        if gain is not None and [member.name for member in ensemble.needed] == [gain.over]:
            yield "Against the best member", "the same", "that member alone was chosen"
        elif gain is not None:
            difference, low, high = map(metric.show_difference, (gain.difference, *gain.interval))
            yield "Against the best member", difference, f"95% interval {low} to {high}"
    if subject.runs:
        seconds = sum(run.record["seconds"] for run in subject.runs)
        yield "Search time", duration(seconds), counted(len(subject.trials), "trial")


def _cautions(subject: Subject) -> Iterator[str]:
    if subject.task.name == "demo":
        yield "The demo data is model-written and model-labelled. Its scores compare with nothing."
    if not all(run.finished for run in subject.runs):
        yield "The search is not finished."
    if subject.ensemble is None:
        yield "There is no ensemble yet. Fit one with python -m ensemble.fit, and write the report again."
    elif subject.split == "dev":
        yield "There are no test scores, so answers are examined on dev, where the ensemble looks better than it is."
    if subject.ensemble is not None and len(subject.runs) < len(subject.ensemble.runs):
        yield "A run of this ensemble was not found, so its search, and any subset that it used, are not shown."
    if subject.stale:
        yield "The ensemble is stale: members have changed since it was fitted. Fit it again."
    if subsets := _subsets(subject):
        yield f"The run used {' and '.join(subsets)}."


def _work_saved(subject: Subject) -> Iterator[str]:
    if ended := [trial for trial in subject.trials if trial.status in ("completed", "pruned")]:
        counts = ", ".join(f"{count} {status}" for status, count in Counter(t.status for t in subject.trials).items())
        taken, whole = sum(trial.step for trial in ended), sum(trial.total_steps for trial in ended)
        grid = sum(trial.total_steps * max(1, len(trial.merged_max_lengths)) for trial in ended)
        yield (
            f"Trials: {counts}. Training every setting to its end would take {counted(grid, 'step')}. "
            f"Merging repeats saved {grid - whole:,} and pruning {whole - taken:,}, "
            f"which left {taken:,} ({taken / grid:.0%})."
        )
