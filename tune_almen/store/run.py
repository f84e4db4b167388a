"""A run as its user holds it: opened from a folder or an address, and shown as tables in a notebook."""

from almen_runtime.errors import InputError
from almen_runtime.paths import Place, user_path
from tune_almen.notebooks import as_html
from tune_almen.store.records import read_record, reading
from tune_almen.store.remote import fetched
from tune_almen.store.run_folder import RunFolder
from tune_almen.store.run_record import RunRecord
from tune_almen.store.run_tables import run_tables

FORMAT_VERSION = 1


class Run(RunFolder):
    @classmethod
    def open(cls, folder: Place) -> "Run":
        folder = user_path(fetched(folder))
        if not (folder / "run.json").is_file():
            problem = "has no run.json" if folder.exists() else "does not exist"
            raise InputError(f"{folder} {problem}, so it is not a run. Name the --out folder of a search.")
        mend = "Restore it from a copy, or search into a new folder."
        record = read_record(folder / "run.json", FORMAT_VERSION, mend)
        with reading(folder / "run.json", mend):
            RunRecord.model_validate(record)
        return cls(folder, record)

    def __repr__(self) -> str:
        return f"Run({self.place!r})"

    def _repr_html_(self) -> str:
        return as_html(run_tables(self))
