"""What each precision of an ONNX export changes, on texts like a run's and on others.

python -m benchmarks.int8 RUN --data DATA

RUN is a fitted classifier of Banking77. The other texts are the tweets of the irony set.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import get_args

import numpy as np

from almen_runtime.files.checksums import bytes_in
from almen_runtime.prediction.inputs import read_inputs
from almen_runtime.standalone import StandalonePredictor
from benchmarks.quality_sets import SETS
from ensemble.kinds import ensemble_kind
from ensemble.record import Ensemble, Onnx, Precision
from ensemble.shipping.folder import write_onnx_export


def exported(fitted: Ensemble, out: Path, wanted: Precision) -> StandalonePredictor:
    def accept(_: Path, precision: Precision) -> Onnx | None:
        return Onnx(int8=wanted != "float32") if precision == wanted else None

    write_onnx_export(fitted, out, wanted != "float32", accept, lambda _: None)
    return StandalonePredictor(out, lambda _: None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("--data", type=Path, required=True, help="the folder of the public sets")
    parser.add_argument("--rows", type=int, default=700)
    flags = parser.parse_args()
    fitted, exact = Ensemble.open(flags.run), {}
    kind, tests = (
        ensemble_kind(fitted.task),
        {name: SETS[name].read(flags.data)["test"] for name in ("banking77", "irony")},
    )
    with tempfile.TemporaryDirectory() as scratch:
        for precision in reversed(get_args(Precision)):
            predictor = exported(fitted, folder := Path(scratch, precision), precision)
            for name, table in tests.items():
                _, rows = read_inputs(table["text"].sample(flags.rows, random_state=0).tolist(), fitted.task)
                began = time.process_time()
                answers = predictor.answers(rows)
                rate, reference = len(rows) / (time.process_time() - began), exact.setdefault(name, answers)
                shifts = kind.shifts(answers, reference)
                print(
                    f"{precision:15}{bytes_in(folder) / 1e6:4.0f} MB {name:10}{rate:5.0f} rows a CPU second, "
                    f"{(answers.predictions != reference.predictions).sum()} other answers "
                    f"({kind.overturns(answers, reference).sum()} without guesses), "
                    f"shift {shifts.mean():.3f}, in 1% over {np.quantile(shifts, 0.99):.3f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
