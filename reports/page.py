"""The HTML page: the answer first, then the sections."""

import base64
import warnings
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

import jinja2
import matplotlib

from almen_runtime.files.atomic import check_folder_can_be_made
from almen_runtime.keywords import checked_keywords
from almen_runtime.paths import Place
from ensemble.display.remarks import caveats, fit_remarks
from reports.blocks import STYLE, Block, Picture
from reports.kinds import KINDS
from reports.report_data import ReportData
from reports.sections.data_checks import check_blocks
from reports.sections.ensemble import ensemble_blocks
from reports.sections.features import feature_blocks
from reports.sections.learning_curve import learning_curve_blocks
from reports.sections.opening import cards, cautions
from reports.sections.published import published_blocks
from reports.sections.search import search_blocks
from reports.sections.slices import slice_blocks
from reports.sections.suspects import suspect_blocks
from reports.sections.work_saved import work_saved
from tune_almen.store.remote import report_places
from tune_almen.store.report_files import write_report
from tune_almen.tracking import track_report

_ENSEMBLE, _SEARCH = "The ensemble", "The search"


@checked_keywords
def report(place: Place, *, out: Place | None = None) -> Path:
    """Write one HTML page that opens offline, and its tables and figures as files.

    Args:
        place: A run, an export, or the folder of a fit.
        out: The folder for `report.html` and `report/`. By default it is `place`.

    Returns:
        The path of the page. For an `s3://` address, that is the path of its local copy.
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
        cards=list(cards(data)),
        cautions=list(cautions(data)),
        remarks=_remarks(data),
        sections={title: blocks for title, blocks in parts.items() if blocks},
        image=lambda block: isinstance(block, Picture) and base64.b64encode(files[f"{block.name}.svg"]).decode(),
    )
    return write_report(folder, html, files)


def sections(data: ReportData) -> dict[str, list[Block]]:
    found: dict[str, list[Block]] = {}
    if ensemble := data.ensemble:
        found["Beside the published results"] = list(published_blocks(ensemble, data.subsets))
        found[_ENSEMBLE] = list(ensemble_blocks(ensemble))
    if shown := data.answers:
        found[f"Its answers on {shown.split}"] = [block for part in KINDS[data.task.kind] for block in part(shown)]
    found["The data"] = list(_data_blocks(data))
    if ensemble:
        found["Labels to check"] = list(suspect_blocks(ensemble, data.runs))
    found["Features"] = list(feature_blocks(data))
    if data.runs:
        found["More labels or more minutes"] = list(learning_curve_blocks(data.runs[0]))
        found[_SEARCH] = list(search_blocks(data))
    return found


def _data_blocks(data: ReportData) -> Iterator[Block]:
    for run in data.runs:
        if run.checks is not None:
            yield from check_blocks(run.checks, run.task)
            break
    if data.answers:
        yield from slice_blocks(data.answers)


def _remarks(data: ReportData) -> dict[str, list[str]]:
    """The sentences that end a section. They say nothing that a card has said."""
    remarks = {_SEARCH: list(work_saved(data))}
    if ensemble := data.ensemble:
        remarks[_ENSEMBLE] = [*fit_remarks(ensemble), *caveats(ensemble)]
    return remarks
