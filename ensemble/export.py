"""Copy an ensemble into one folder that needs no run. In the ONNX format, it needs neither tune-almen nor torch."""

if __name__ == "__main__":  # Before the slow imports.
    from tune_almen.launch import launch

    launch("ensemble.export")

import argparse
import importlib.util
import shlex
from collections.abc import Sequence
from pathlib import Path

from almen_runtime.command import Notify, exit_status, say
from almen_runtime.errors import InputError
from almen_runtime.files.atomic import check_folder_can_be_made
from almen_runtime.files.checksums import bytes_in
from almen_runtime.keywords import Rows, checked_keywords
from almen_runtime.paths import Place, is_address
from almen_runtime.wording import counted
from ensemble.display.disclosure import rare_strings_warning
from ensemble.display.onnx_check import MAX_CHANGE, check_table, precision_lines
from ensemble.prediction.export_check import Check
from ensemble.record import Ensemble
from ensemble.shipping.folder import write_export, write_onnx_export
from tune_almen.store.remote import fetched, uploading

__all__ = ["export", "main"]

FORMATS = ("torch", "onnx")


@checked_keywords
def export(
    ensemble: Place,
    out: Place,
    *,
    format: str = "torch",
    int8: bool = False,
    max_change: float | None = None,
    check: Rows | None = None,
    notify: Notify = say,
) -> Ensemble:
    """Copy an ensemble into one folder that needs no run.

    Args:
        ensemble: A run with a fitted ensemble, or the folder of a fit.
        out: A new or empty folder, or an `s3://` address.
        format: `torch`, or `onnx`, which has a `predict.py` that needs neither tune-almen nor torch.
        int8: With `onnx`, store 8-bit weights, which are a quarter of the size and faster on a CPU.
        max_change: With `int8`, the share of answers that it may change, and how far it may move a probability on
            average. Beyond that, the export takes more precision. By default 0.01.
        check: With `onnx`, labelled rows on which the export checks itself, in place of the run's dev rows.
        notify: Receives every message. The default prints them to standard error.

    Returns:
        The exported ensemble, which can be given wherever its folder can.
    """
    format = format.lower()
    if format not in FORMATS:
        raise InputError(f"There is no format {format!r}. Use {' or '.join(FORMATS)}.")
    if format != "onnx" and (int8 or check is not None):
        raise InputError(f"{'--int8' if int8 else '--check'} is for an ONNX export. Add --format onnx.")
    if max_change is not None and not (int8 and 0 < max_change <= 1):
        raise InputError(f"--max-change is {max_change}. It goes with --int8, and is above 0 and at most 1.")
    if format == "onnx" and not all(map(importlib.util.find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise InputError('An ONNX export needs the extra `onnx`. In the folder of tune-almen: pip install ".[onnx]"')
    fitted = Ensemble.open(ensemble)
    with uploading(out) as path:
        check_folder_can_be_made(folder := path.resolve())
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty. Give --out a new or empty folder.")
        fitted.warn_if_stale(notify)
        if warning := rare_strings_warning(fitted):
            notify(f"Warning: {warning}")
        if format == "onnx":
            return write_onnx_export(
                fitted, folder, int8, Check(fitted, fetched(check), max_change or MAX_CHANGE, notify), notify
            )
        return write_export(fitted, folder)


def _next_step(exported: Ensemble, out: str) -> str:
    if exported.onnx is None or is_address(out):
        return f"tune-almen predict {shlex.quote(out)} FILE --out predictions.csv"
    needs, script = (shlex.quote(str(Path(out, name))) for name in ("requirements.txt", "predict.py"))
    return f"pip install -r {needs}, then: python {script} FILE --out predictions.csv"


def main(argv: Sequence[str] | None = None, prog: str = "python -m ensemble.export") -> int:
    parser = argparse.ArgumentParser(prog=prog, description=__doc__)
    add = parser.add_argument
    add("ensemble", metavar="RUN", help="A run with a fitted ensemble, or the --out folder of a fit.")
    add("--out", required=True, metavar="DIR", help="A new or empty folder to write into.")
    add(
        "--format",
        default="torch",
        metavar="NAME",
        help="torch, or onnx with a predict.py of its own. (default: torch)",
    )
    add("--int8", action="store_true", help="With onnx: 8-bit weights, a quarter of the size and faster on a CPU.")
    limit = f"With --int8: how much it may change before the export takes more precision. (default: {MAX_CHANGE})"
    add("--max-change", type=float, metavar="P", help=limit)
    add("--check", metavar="FILE", help="With onnx: labelled rows to check the export on. (default: the dev rows)")
    flags = vars(parser.parse_args(argv))

    def command() -> None:
        exported = export(**flags)
        if exported.onnx and exported.onnx.check:
            print(check_table(exported, exported.onnx.check, exported.onnx.precision).text(), flush=True)
        if exported.onnx and flags["int8"]:
            print(*precision_lines(exported.onnx), sep="\n", flush=True)
        count = f"{len(exported.needed)} of {counted(len(exported.members), 'member')}"
        say(f"Exported {exported.chosen}, with {count}, to {flags['out']} ({bytes_in(exported.folder) / 1e6:,.0f} MB)")
        say(f"To label new rows: {_next_step(exported, flags['out'])}")

    return exit_status(command)
