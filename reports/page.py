"""The HTML page: the answer first, then the sections."""

import base64
import warnings
from collections import Counter
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

import jinja2
import matplotlib

from almen_runtime.files.atomic import check_folder_can_be_made
from almen_runtime.paths import Place
from almen_runtime.wording import counted, duration
from ensemble.display.summary import verdict
from reports.blocks import STYLE, Block, Picture
from reports.kinds import KINDS
from reports.report_data import ReportData
from reports.sections.ensemble import ensemble_blocks
from reports.sections.published import published_blocks
from reports.sections.search import search_blocks
from reports.sections.suspects import suspect_blocks
from tune_almen.kinds import metric_of
from tune_almen.store.remote import report_places
from tune_almen.store.report_files import write_report
from tune_almen.tracking import track_report


def report(place: Place, *, out: Place | None = None) -> Path:
    """Write the report of a run, or of a folder that `ensemble.fit` wrote, into that folder or `out`.

    Returns the path of the page. For an address, that is the path of its local copy.
    """
    with report_places(place, out) as (place, folder):
        page = _write(ReportData.open(place), folder)
    track_report(place, page)
    return page


def _write(data: ReportData, folder: Path) -> Path:
    check_folder_can_be_made(folder)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # Only the PNG files depend on matplotlib's font.
        parts = sections(data)
        files = {name: file for blocks in parts.values() for block in blocks for name, file in block.files().items()}
    template = (resources.files("reports") / "page.html").read_text(encoding="utf-8")
    page = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(template)
    html = page.render(
        title=data.folder.resolve().name,
        task=data.task.name,
        figures=list(_headline(data)),
        cautions=list(_cautions(data)),
        sentences=[*(verdict(data.ensemble) if data.ensemble else []), *_work_saved(data)],
        sections={title: blocks for title, blocks in parts.items() if blocks},
        image=lambda block: isinstance(block, Picture) and base64.b64encode(files[f"{block.name}.svg"]).decode(),
    )
    return write_report(folder, html, files)


def sections(data: ReportData) -> dict[str, list[Block]]:
    found: dict[str, list[Block]] = {}
    if ensemble := data.ensemble:
        found["Beside the published results"] = list(published_blocks(ensemble, _subsets(data)))
        found["The ensemble"] = list(ensemble_blocks(ensemble))
    if shown := data.answers:
        found[f"Its answers on {shown.split}"] = [block for part in KINDS[data.task.kind] for block in part(shown)]
    if ensemble:
        found["Labels to check"] = list(suspect_blocks(ensemble, data.runs))
    return found | {"The search": list(search_blocks(data)) if data.runs else []}


def _subsets(data: ReportData) -> list[str]:
    cut = (
        f"{run.record['rows'][split]:,} of {whole:,} {split} rows"
        for run in data.runs
        for split, whole in run.record.get("subset_of", {}).items()
    )
    return list(dict.fromkeys(cut))


def _headline(data: ReportData) -> Iterator[tuple[str, str, str]]:
    """Each large figure's label, value and detail."""
    if (ensemble := data.ensemble) is not None:
        metric, result, gain = metric_of(ensemble.task), ensemble.result, ensemble.gain
        yield "Ensemble", ensemble.chosen, f"{len(ensemble.needed)} of {counted(len(ensemble.members), 'member')}"
        if result.test_interval is None:
            bounds = " to ".join(map(metric.show, ensemble.expected_interval or ()))
            detail = f"expect {bounds} on new rows" if bounds else "there are no test scores"
            yield f"Cross-validated {metric.title}", metric.show(result.cv), detail
        else:
            low, high = map(metric.show, result.test_interval)
            yield f"Test {metric.title}", metric.show(result.test), f"95% interval {low} to {high}"
        if floor := ensemble.floor:
            yield "The floor to beat", metric.show(floor.cv if floor.test is None else floor.test), floor.name
        if gain is not None and [member.name for member in ensemble.needed] == [gain.over]:
            yield "Against the best member", "the same", "that member alone was chosen"
        elif gain is not None:
            difference, low, high = map(metric.show_difference, (gain.difference, *gain.interval))
            yield "Against the best member", difference, f"95% interval {low} to {high}"
    if data.runs:
        seconds = sum(run.record["seconds"] for run in data.runs)
        yield "Search time", duration(seconds), counted(len(data.trials), "trial")


def _cautions(data: ReportData) -> Iterator[str]:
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
    yield from (doubt[0].upper() + doubt[1:] for run in data.runs for doubt in run.record.get("doubts", ()))
    if data.stale:
        yield "The ensemble is stale: members have changed since it was fitted. Fit it again."
    if subsets := _subsets(data):
        yield f"The run used {' and '.join(subsets)}."


def _work_saved(data: ReportData) -> Iterator[str]:
    if ended := [trial for trial in data.trials if trial.status in ("completed", "pruned")]:
        counts = ", ".join(f"{count} {status}" for status, count in Counter(t.status for t in data.trials).items())
        taken, whole = sum(trial.step for trial in ended), sum(trial.total_steps for trial in ended)
        grid = sum(trial.total_steps * max(1, len(trial.merged_max_lengths)) for trial in ended)
        yield (
            f"Trials: {counts}. Training every setting to its end would take {counted(grid, 'step')}. "
            f"Merging repeats saved {grid - whole:,} and pruning {whole - taken:,}, "
            f"which left {taken:,} ({taken / grid:.0%})."
        )
