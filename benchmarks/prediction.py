"""The Predictor beside transformers' pipeline on the same member, in batches and on single texts, on the CPU.

RUN is a fitted classifier of one fine-tuned member, such as the student of `benchmarks.distillation`. The contenders
take turns, and each figure is the median of the rounds.
The last line, the graph alone, is the limit for one text in ONNX.
"""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

SINGLES = 60


def seconds(call, *arguments) -> float:
    began = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - began


def graph_alone(export: Path, tokenizer, texts: list[str]):
    """ONNX Runtime's own call, on tokens that are ready."""
    from almen_runtime.prediction.onnx_backend import session_of

    (graph,) = export.rglob("*.onnx")
    session = session_of(graph)
    ready = {text: dict(tokenizer([text], return_tensors="np")) for text in texts}
    return lambda one: session.run(None, ready[one[0]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("--rows", type=int, default=512)
    parser.add_argument("--rounds", type=int, default=5)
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
        for name, options in (("float32", {}), ("int8", {"int8": True, "max_change": 1})):
            exported = export(run, Path(folder, name), format="onnx", notify=lambda _: None, **options)
            check = exported.onnx.check
            print(f"ONNX {name}: agrees on {check.agreement:.2%} of {check.rows} dev rows", flush=True)
            contenders[f"Predictor, ONNX {name}"] = Predictor.load(exported).predict
        of_one_text = {
            "records, ONNX float32": Predictor.load(Path(folder, "float32")).records,
            "the float32 graph alone": graph_alone(Path(folder, "float32"), plain.tokenizer, shuffled[:SINGLES]),
        }
    batches, singles = defaultdict(list), defaultdict(list)
    for _ in range(flags.rounds):
        for name, call in (contenders | of_one_text).items():
            singles[name].append(statistics.median(seconds(call, [text]) for text in shuffled[:SINGLES]))
        for name, call in contenders.items():
            batches[name].append(len(shuffled) / seconds(call, shuffled))
    print(f"{member.info.backbone}, {len(shuffled)} texts, {this_cpu()}")
    for name, times in singles.items():
        rate = f"{statistics.median(batches[name]):,.0f} rows a second" if name in batches else ""
        print(f"{name:<26}{rate:>22}{1e3 * statistics.median(times):>8.1f} ms for one text")


if __name__ == "__main__":
    main()
