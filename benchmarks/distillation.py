"""How much of a teacher's lead a student keeps, and how much faster it is. It goes on where it stopped.

Banking77 has 20 labelled rows a class here, and the rest of its train split is the unlabelled text.
"""

import argparse
import os
from pathlib import Path

from benchmarks.quality_sets import SETS

ROWS_A_CLASS = 20
TEACHER = Path(__file__).with_name("spaces") / "banking77-teacher.toml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("TUNE_ALMEN_OFFICIAL_DATA"))
    parser.add_argument("--out", type=Path, default=Path("runs/distillation"))
    flags = parser.parse_args()

    from ensemble.distil import distil
    from ensemble.distillation.summary import distillation_text
    from ensemble.evaluate import evaluate
    from ensemble.export import export
    from ensemble.fit import fit
    from ensemble.predict import Predictor
    from ensemble.prediction.speed import Timed, sample_of
    from tune_almen.search import search

    splits, out = SETS["banking77"].read(flags.data), flags.out
    labelled = splits["train"].groupby("label").sample(ROWS_A_CLASS, random_state=0)
    tables = {"train": labelled, "unlabelled": splits["train"].drop(labelled.index)[["text"]], "test": splits["test"]}
    out.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_csv(out / f"{name}.csv", index=False)
    run = search(TEACHER, train=out / "train.csv", test=out / "test.csv", out=out / "teacher")
    task = fit(run).task
    result = distil(run, unlabelled=out / "unlabelled.csv", out=out / "student", learning_rates=[1e-4])
    print(distillation_text(result, task))
    if not (out / "int8").exists():
        export(result, out / "int8", format="onnx", int8=True, max_change=1)
    small = Predictor.load(out / "int8")
    score, speed = evaluate(small, out / "test.csv").score, Timed.of(small, sample_of(run.split("test"), 300))
    print(
        f"In int8: accuracy {100 * score:.1f}, {small.stored.popitem()[1].size() / 1e6:.0f} MB, "
        f"{speed.rows_per_second:,.0f} rows a second, {speed.rows_per_second / result.teacher.rows_per_second:.0f} "
        "times the teacher's."
    )


if __name__ == "__main__":
    main()
