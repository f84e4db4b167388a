"""Copy an ensemble into one folder that needs no run: the members with weight, and a model card."""

import argparse
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from ensemble.display.model_card import model_card
from ensemble.fitting.record import Ensemble
from ensemble.members.fine_tuned import check_unchanged, fitted_member, warn_if_stale
from search_spaces.errors import InputError
from search_spaces.paths import user_path
from tune_almen.command import Notify, exit_status, say
from tune_almen.formatting import counted
from tune_almen.store.ensembles import EnsembleFolder
from tune_almen.store.files import atomic_write, check_folder_can_be_made, write_json, write_text
from tune_almen.store.run import Run

__all__ = ["export", "main"]


def export(ensemble: str | Path | Run | Ensemble, out: str | Path, *, notify: Notify = say) -> Ensemble:
    """Write the export into `out`, a new or empty folder. `predict` takes that folder, or the value returned."""
    fitted, out = Ensemble.open(ensemble), user_path(out).resolve()
    check_folder_can_be_made(out)
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty. Give --out a new or empty folder.")
    members = {origin.name: fitted_member(fitted, origin) for origin in fitted.needed}
    for member in members.values():
        if out.is_relative_to(member.folder.resolve()):
            raise InputError(f"{out} is inside a member that it would hold. Give --out another place.")
    warn_if_stale(fitted, notify)

    without_runs = [origin.model_copy(update={"run": None}) for origin in fitted.members]
    exported = fitted.model_copy(update={"runs": [], "members": without_runs, "folder": out})
    with atomic_write(out) as partial:
        folder = EnsembleFolder(partial)
        for origin in fitted.needed:
            # A live search may replace a member while it is copied.
            check_unchanged(origin, folder.copy_member(origin.name, members[origin.name]), "Run ensemble.fit again.")
        write_json(folder.record_file, exported.model_dump(mode="json"))
        write_text(folder.card_file, model_card(exported, folder, members))
    return exported


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m ensemble.export", description=__doc__)
    parser.add_argument("ensemble", metavar="RUN", help="a run with a fitted ensemble, or the --out folder of a fit")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new or empty folder")
    flags = parser.parse_args(argv)

    def command() -> None:
        exported = export(flags.ensemble, flags.out)
        count = f"{len(exported.needed)} of {counted(len(exported.members), 'member')}"
        say(f"Exported {exported.chosen}, with {count}, to {flags.out}")
        say(f"To label new rows: python -m ensemble.predict {shlex.quote(flags.out)} FILE --out predictions.csv")

    return exit_status(command)


if __name__ == "__main__":
    sys.exit(main())
