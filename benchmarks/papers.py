"""The tables of the presets that aim at the papers' scores, from their members' logits in benchmarks/results.

    python -m benchmarks.papers table comve-a     # fit the ensemble again, and print its table
    python -m benchmarks.papers left-out comve-a  # what each member in left-out/ would add, on dev alone
    python -m benchmarks.papers keep runs/a       # add the finished members of a run to its task's folder

The labels are the official ones, from TUNE_ALMEN_OFFICIAL_DATA or else downloaded.
"""

import argparse
import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from almen_runtime.command import exit_status
from almen_runtime.errors import InputError
from benchmarks.commands import official_folder
from ensemble.fit import fit
from ensemble.record import Ensemble, MethodResult, Scores
from reports.sections.published import PAPERS
from search_spaces.schema import Data
from tune_almen.data.loading import load_task
from tune_almen.formatting import TextTable
from tune_almen.store.run import Run

RESULTS = Path(__file__).with_name("results")
SPLITS = ("dev", "test")


def keep(run: Run, name: str | None) -> None:
    """A refit stands in for its member. `name` is for a run's only member, where its own is taken."""
    (folder := RESULTS / run.task.name).mkdir(parents=True, exist_ok=True)
    members = [run.refit_of(each) or each for each in run.members() if each.has_logits("test")]
    if name and len(members) != 1:
        raise InputError(f"--name is for a run with one finished member, and this has {len(members)}. Leave it out.")
    for member in members:
        stem = name or member.info.name
        for split in SPLITS:
            logits = member.logits(split)
            table = pd.DataFrame(logits.values, pd.Index(logits.ids, name="id")).add_prefix("logit_")
            table.to_csv(folder / f"{stem}.{split}.csv", float_format="%.7g")
        trials = [
            {"setting": trial.setting, "status": trial.status, "steps": trial.step, "seconds": round(trial.seconds)}
            | {"dev_scores": {each.step: round(each.score, 4) for each in trial.evaluations}}
            for trial in run.trials()
            if trial.group == member.info.name
        ]
        record = {key: getattr(member.info, key) for key in ("backbone", "seed", "setting", "step", "learnt_from_dev")}
        (folder / f"{stem}.json").write_text(json.dumps(record | {"trials": trials}, indent=1) + "\n")


def fit_again(name: str, out: Path, extra: Sequence[Path] = (), splits: Sequence[str] = SPLITS) -> Ensemble:
    """`extra` are the JSON files of members to add to those in the task's folder."""
    task = load_task(name, Data(folder=official_folder(name.partition("-")[0])), notify=lambda _: None)
    names, labels = task.info.labels, {}
    for split in splits:
        rows = task.splits[split]
        labels[f"{split}_labels"] = pd.DataFrame({"id": rows.ids, "label": [names[each] for each in rows.labels]})
    members = {
        file.stem: [file.with_suffix(f".{split}.csv") for split in splits]
        for file in [*sorted((RESULTS / name).glob("*.json")), *extra]
    }
    return fit(members=members, classes=names, metric=task.info.metric, out=out, notify=lambda _: None, **labels)


def table(ensemble: Ensemble) -> str:
    def row(system: str, scores: Scores) -> str:
        assert scores.test is not None and scores.test_interval is not None
        low, high = scores.test_interval
        test = f"{100 * scores.test:.1f} ({100 * low:.1f} to {100 * high:.1f})"
        return f"| {system} | {100 * scores.dev:.1f} | {100 * scores.cv:.1f} | {test} |"

    rows = [row(member.name, member) for member in ensemble.members]
    for name in dict.fromkeys(["de", "max", ensemble.chosen]):
        rows.append(row(f"**`{name}`, chosen**" if name == ensemble.chosen else f"`{name}`", ensemble.methods[name]))
    return "\n".join(["| System | Dev | Dev, cross-validated | Test |", "|---|---|---|---|", *rows])


def print_table(name: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        print(table(fit_again(name, Path(scratch))))
        shutil.copyfile(Path(scratch, "test_predictions.csv"), RESULTS / name / "test_predictions.csv")
    print("\nPublished:", "; ".join(f"{system} {scores[-1]}" for system, scores in PAPERS[name].results.items()))


def dev_with_left_out(name: str) -> dict[str, MethodResult]:
    """The `mean` method as it is, and with each left-out member added in turn. Test takes no part."""
    left_out = sorted((RESULTS / name).glob("left-out/*.json"))
    additions: dict[str, list[Path]] = {"none": [], **{file.stem: [file] for file in left_out}}
    results = {}
    for added, files in additions.items():
        with tempfile.TemporaryDirectory() as scratch:
            results[added] = fit_again(name, Path(scratch), files, splits=["dev"]).methods["mean"]
    return results


def print_left_out(name: str) -> None:
    rows = [
        {"Added": added, "Dev, cross-validated": f"{100 * mean.cv:.1f}", "Log loss": f"{mean.cv_log_loss:.4f}"}
        for added, mean in dev_with_left_out(name).items()
    ]
    print(TextTable("", rows).markdown())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    tabling, leaving, keeping = map(commands.add_parser, ("table", "left-out", "keep"))
    tabling.add_argument("task", choices=PAPERS)
    tabling.set_defaults(work=lambda: print_table(flags.task))
    leaving.add_argument("task", choices=PAPERS)
    leaving.set_defaults(work=lambda: print_left_out(flags.task))
    keeping.add_argument("run")
    keeping.add_argument("--name", help="for the run's only member, so that it does not replace one of its own name")
    keeping.set_defaults(work=lambda: keep(Run.open(flags.run), flags.name))
    flags = parser.parse_args()
    return exit_status(flags.work)


if __name__ == "__main__":
    raise SystemExit(main())
