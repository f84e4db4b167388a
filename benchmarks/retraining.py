"""`--from` against a fresh search, after a fifth more rows have come in.

A search gets five sixths of a set's train rows. Then a fresh one with the same budget, and one that starts from the
first, get them all. The seconds are those of the whole search command. No search sees the test rows. Further flags go
to the first two searches.
"""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.commands import timed, timed_search
from benchmarks.quality_sets import SETS
from ensemble.evaluate import evaluate


def searched(out: Path, *words: object) -> float:
    seconds, run = timed_search(out, *words)
    members = ", ".join(member.info.name for member in run.all_members())
    print(f"  {out.name}: search {seconds:.0f} s, fit {timed('ensemble.fit', out):.0f} s; {members}", flush=True)
    return seconds


def compare(name: str, data: Path, folder: Path, flags: list[str]) -> None:
    splits = SETS[name].read(data)
    train = splits.pop("train").sample(frac=1, random_state=0)
    splits |= {"first": train[: 5 * len(train) // 6], "later": train[5 * len(train) // 6 :]}
    folder.mkdir(parents=True)
    files = {split: folder / f"{split}.csv" for split in splits}
    for split, rows in splits.items():
        rows.to_csv(files[split], index=False)
    task = ["--label", "label", "--metric", SETS[name].metric, *(["--dev", files["dev"]] if "dev" in files else [])]
    both = ["--train", files["first"], files["later"]]

    searched(folder / "old", "--train", files["first"], *task, *flags)
    fresh = searched(folder / "fresh", *both, *task, *flags)
    continued = searched(folder / "from", *both, "--from", folder / "old")
    print(f"  --from took {continued / fresh:.0%} of the fresh search's time")
    for other in ("fresh", "old"):
        found = evaluate(folder / "from", files["test"], against=folder / other, notify=lambda _: None).comparison
        assert found is not None
        low, high = (100 * end for end in found.interval)
        print(
            f"  {SETS[name].metric} on {found.rows:,} test rows: --from {100 * found.new.score:.1f}, {other} "
            f"{100 * found.old.score:.1f}, difference {100 * found.difference:+.1f} ({low:+.1f} to {high:+.1f})",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, default=os.environ.get("TUNE_ALMEN_OFFICIAL_DATA"))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["banking77", "irony"])
    parser.add_argument("--minutes", type=float, default=5, help="The budget of the first and of the fresh search.")
    parser.add_argument("--keep", type=Path, help="A new folder in which to leave the runs.")
    flags, further = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in flags.sets:
            print(name)
            folder = (flags.keep or Path(scratch)) / name
            compare(name, flags.data, folder, ["--time-budget", f"{flags.minutes}m", *further])


if __name__ == "__main__":
    main()
