"""A user's program, for mypy to read. Each `type: ignore` marks a line that it must reject."""

from pathlib import Path
from typing import assert_type

import almen
from ensemble.distil import distil
from ensemble.evaluate import evaluate
from ensemble.export import export
from ensemble.fit import fit
from ensemble.predict import Predictor, predict, predict_to_file
from ensemble.serve import app, serve
from reports.page import report
from tune_almen.search import plan, search


class Frame:
    def __len__(self) -> int:
        return 0


def right(frame: Frame, predictor: Predictor) -> None:
    model = almen.train(frame, label="team", time_budget="5m")
    assert_type(model.score, float)
    model.predict(["Where is my card?"], top_k=3)
    model.evaluate(frame, label="team")
    assert_type(model.export("out", format="onnx"), almen.Model)
    run = search(train=Path("rows.csv"), dev=frame, no_header=True, text=1, label=0, seeds=range(3), time_budget=90)
    search("demo", backbones=Path("bert"), learning_rates=2e-5, max_lengths=[64, 128], sampling=["none", "under"])
    plan({"task": "demo"}, searcher="optuna", learning_rates={"low": 1e-5, "high": 1e-4, "log": True}, epochs=None)
    fitted = fit(run, model, max_members=3, skip="de", members={"svm": ("dev.csv", frame)})
    predict(fitted, [("a", "b")], header=False, text=["a", "b"], device="cpu")
    predict_to_file(model, "rows.csv", Path("out.csv"), answers=True)
    predictor.records(["a"], abstain_below=0.8)
    evaluate(predictor, frame, drop_labels=["-1"])
    distil(model, out="student", unlabelled=frame, text="body", epochs=2, alone=False)
    serve(export(model, "out"), port=0, max_rows=10)
    report(model)


def wrong(model: almen.Model, predictor: Predictor) -> None:
    almen.train("rows.csv", time_budgt="5m")  # type: ignore[call-arg]
    almen.train("rows.csv", seeds=object())  # type: ignore[arg-type]
    almen.load("out", devise="cpu")  # type: ignore[call-arg]
    model.predict(["a"], topk=3)  # type: ignore[call-arg]
    model.evaluate("new.csv", lable="team")  # type: ignore[call-arg]
    model.export("out", int8="yes")  # type: ignore[arg-type]
    search(time_budgt="5m")  # type: ignore[call-arg]
    search(scheduler="ahsa")  # type: ignore[arg-type]
    plan(epochs="3")  # type: ignore[arg-type]
    fit(model, max_member=3)  # type: ignore[call-arg]
    predict(model, ["a"], top_k="3")  # type: ignore[arg-type]
    predict_to_file(model, "rows.csv", "out.csv", topk=3)  # type: ignore[call-arg]
    predictor.predict(["a"], topk=3)  # type: ignore[call-arg]
    predictor.records(["a"], topk=3)  # type: ignore[call-arg]
    predictor.write(["a"], "out.csv", topk=3)  # type: ignore[call-arg]
    export(model, "out", formt="onnx")  # type: ignore[call-arg]
    evaluate(model, "new.csv", lable="team")  # type: ignore[call-arg]
    distil(model, out="student", refit=True)  # type: ignore[call-arg]
    serve(model, max_row=1)  # type: ignore[call-arg]
    app(model, port=1)  # type: ignore[call-arg]
    report(model, folder="out")  # type: ignore[call-arg]
