"""Copy an ensemble into one folder that needs no run: the members with weight, and a model card."""

if __name__ == "__main__":  # Before the slow imports.
    from tune_almen.launch import launch

    launch("ensemble.export")

import argparse
import shlex
from collections.abc import Sequence

from ensemble.display.model_card import model_card
from ensemble.fitting.record import Ensemble
from ensemble.members.kinds import stored_models
from search_spaces.errors import InputError
from search_spaces.paths import Place, user_path
from tune_almen.command import Notify, exit_status, say
from tune_almen.formatting import counted
from tune_almen.store.ensembles import EnsembleFolder
from tune_almen.store.files import atomic_write, check_folder_can_be_made, write_json, write_text

__all__ = ["export", "main"]


def export(ensemble: Place, out: Place, *, notify: Notify = say) -> Ensemble:
    """Write the export into `out`, a new or empty folder. `predict` takes that folder, or the value returned."""
    fitted, out = Ensemble.open(ensemble), user_path(out).resolve()
    check_folder_can_be_made(out)
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty. Give --out a new or empty folder.")
    models = stored_models(fitted)
    fitted.warn_if_stale(notify)

    without_runs = [origin.model_copy(update={"run": None}) for origin in fitted.members]
    finished = not fitted.is_of_unfinished_search
    exported = fitted.model_copy(
        update={"runs": [], "members": without_runs, "search_finished": finished, "folder": out}
    )
    with atomic_write(out) as partial:
        folder = EnsembleFolder(partial)
        for model in models.values():
            model.export(folder)
        write_json(folder.record_file, exported.model_dump(mode="json"))
        write_text(folder.card_file, model_card(exported, models))
    return exported


def main(argv: Sequence[str] | None = None, prog: str = "python -m ensemble.export") -> int:
    parser = argparse.ArgumentParser(prog=prog, description=__doc__)
    parser.add_argument("ensemble", metavar="RUN", help="A run with a fitted ensemble, or the --out folder of a fit.")
    parser.add_argument("--out", required=True, metavar="DIR", help="A new or empty folder to write into.")
    flags = parser.parse_args(argv)

    def command() -> None:
        exported = export(flags.ensemble, flags.out)
        count = f"{len(exported.needed)} of {counted(len(exported.members), 'member')}"
        say(f"Exported {exported.chosen}, with {count}, to {flags.out}")
        say(f"To label new rows: tune-almen predict {shlex.quote(flags.out)} FILE --out predictions.csv")

    return exit_status(command)
