"""The Predictor beside transformers' pipeline on the same member, in batches and on single texts, on the CPU.

RUN is a fitted classifier of one fine-tuned member, such as the student of `benchmarks.distillation`. The contenders
take turns, and each figure is the median of the rounds.
"""

import argparse
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path


def seconds(call, *arguments) -> float:
    began = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("--rows", type=int, default=512)
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()

    from transformers import pipeline

    from ensemble.export import export
    from ensemble.predict import Predictor
    from ensemble.prediction.speed import sample_of, this_cpu
    from tune_almen.store.run import Run

    run = Run.open(flags.run)
    (member,), rows = run.members(), run.split("test")
    shuffled = sorted((text for (text,) in sample_of(rows, flags.rows).texts), key=lambda text: text[::-1])
    plain = pipeline("text-classification", model=str(member.model_folder), device="cpu")
    contenders = {f"pipeline, batches of {size}": partial(plain, batch_size=size) for size in (1, 8, 32)}
    contenders["Predictor, torch"] = Predictor.load(run, device="cpu").predict
    with tempfile.TemporaryDirectory() as folder:
        for name, int8 in (("float32", False), ("int8", True)):
            exported = export(run, Path(folder, name), format="onnx", int8=int8, notify=lambda _: None)
            check = exported.onnx.check
            print(f"ONNX {name}: agrees on {check.agreement:.2%} of {check.rows} dev rows", flush=True)
            contenders[f"Predictor, ONNX {name}"] = Predictor.load(exported).predict
    batches, singles = ({name: [] for name in contenders} for _ in range(2))
    for _ in range(flags.rounds):
        for name, call in contenders.items():
            singles[name].append(statistics.median(seconds(call, [text]) for text in shuffled[:60]))
            batches[name].append(len(shuffled) / seconds(call, shuffled))
    print(f"{member.info.backbone}, {len(shuffled)} texts, {this_cpu()}")
    for name in contenders:
        rate, single = statistics.median(batches[name]), statistics.median(singles[name])
        print(f"{name:<26}{rate:>8,.0f} rows a second{1e3 * single:>8.1f} ms for one text")


if __name__ == "__main__":
    main()
