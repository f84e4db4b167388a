"""Searches on a real Ray in a real Jupyter kernel, with Tune's callbacks."""

import json
import os
import re

import pytest
from jupyter_client.manager import KernelManager

from tests.searches import ROOT, outcome, thorough
from tune_almen.store.run import Run

OPTIONS = {"seeds": [1, 2], "learning_rates": [3e-3, 0.3, 1e30], "epochs": 12, "evaluations": 6}
FIRST_CELL = """
import json, os, signal
import pandas as pd
from datasets import Dataset
from ray import tune
from ray.tune.logger import CSVLoggerCallback
from ensemble.fit import fit
from ensemble.predict import predict
from tune_almen.search import search

frames = {name: pd.read_csv(options.pop(name)) for name in ("train", "dev", "test")}
before = signal.getsignal(signal.SIGTERM), set(os.environ)

class Recorder(tune.Callback):
    def __init__(self):
        self.events = []
    def on_trial_start(self, trial, **_):
        self.events.append(["start", str(trial), trial.config])
    def on_trial_result(self, trial, result, **_):
        self.events.append(["result", str(trial), result])
        print("evaluated", trial)
    def on_trial_complete(self, trial, **_):
        self.events.append(["complete", str(trial), trial.last_result])
    def on_trial_error(self, trial, **_):
        self.events.append(["error", str(trial), trial.last_result])
    def on_experiment_end(self, trials, **_):
        self.events.append(["end", len(trials), None])

class Broken(tune.Callback):
    def on_trial_result(self, **_):
        raise ConnectionError("no answer")

first, second = Recorder(), Recorder()
"""


@pytest.fixture
def cell(tmp_path):
    """Runs code and returns its outputs. With `interrupt_at`, it presses the stop button at that text."""
    kernel = KernelManager(transport="ipc", ip=str(tmp_path / "k"), connection_file=str(tmp_path / "kernel.json"))
    kernel.start_kernel(cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT), "IPYTHONDIR": str(tmp_path)})
    client = kernel.client()
    client.start_channels()
    client.wait_for_ready(timeout=60)

    def run(code, interrupt_at=None):
        outputs = []

        def take(message):
            nonlocal interrupt_at
            outputs.append(message["content"] | {"type": message["msg_type"]})
            if interrupt_at and interrupt_at in message["content"].get("text", ""):
                interrupt_at = kernel.interrupt_kernel()

        client.execute_interactive(code, output_hook=take, timeout=300, stop_on_error=False)
        return outputs

    yield run
    client.stop_channels()
    kernel.shutdown_kernel(now=True)


def of_type(outputs, kind):
    return [each for each in outputs if each["type"] == kind]


def printed(outputs):
    assert not of_type(outputs, "error"), "\n".join(of_type(outputs, "error")[0]["traceback"])
    return "".join(each["text"] for each in of_type(outputs, "stream"))


@thorough
def test_a_search_is_interrupted_and_then_finished_in_one_kernel(cell, base, calm, tmp_path):
    printed(cell(f"options = {json.dumps(base | OPTIONS, default=str)}\n{FIRST_CELL}"))
    stopped = cell("search(out='a <b> run', callbacks=[first], **options, **frames)", "evaluated bert-seed1")
    (error,) = of_type(stopped, "error")
    assert error["ename"] == "KeyboardInterrupt" and "same command continues" in error["evalue"]
    assert not Run.open(tmp_path / "a <b> run").finished

    finished = cell(
        "sets = {name: Dataset.from_pandas(rows) for name, rows in frames.items()}\n"
        "(run := search(out='a <b> run', callbacks=[second, Broken(), CSVLoggerCallback()], **options, **sets))"
    )
    text, run = printed(finished), Run.open(tmp_path / "a <b> run")
    assert outcome(run) == calm(**OPTIONS)
    assert text.count("Broken.on_trial_result raised ConnectionError: no answer") == 1
    assert not re.search(r"\x1b|pid=|completed at step", text)
    assert "completed at step" in run.log_file.read_text()
    (table,), updates = of_type(finished, "display_data"), of_type(finished, "update_display_data")
    assert {each["transient"]["display_id"] for each in updates} == {table["transient"]["display_id"]}
    assert "6/6 trials" in updates[-1]["data"]["text/html"]
    page = of_type(finished, "execute_result")[0]["data"]["text/html"]
    assert page.count("<table>") == 2 and "a &lt;b&gt; run" in page and "bert-seed2-lr3e-3-len32" in page
    page = of_type(cell("fit(run)"), "execute_result")[0]["data"]["text/html"]
    assert page.count("<table>") == 2 and "(chosen)" in page

    after = "[signal.getsignal(signal.SIGTERM) == before[0], sorted(set(os.environ) - before[1])]"
    answers = "predict(run, ['the film was very great good', 'the book was too awful bad'], notify=id)['prediction']"
    values = f"first.events, second.events, {after}, list({answers})"
    first, second, (has_handler, added), answers = json.loads(printed(cell(f"print(json.dumps([{values}]))")))
    assert has_handler and not [name for name in added if name.startswith(("RAY_", "TUNE_"))]
    assert answers == ["positive", "negative"]

    assert (first[-1][0], second[-1][0]) == ("end", "end")
    begun, over = ([name for kind, name, _ in first if kind in kinds] for kinds in (["start"], ["complete", "error"]))
    assert begun == over  # Also the trial that was interrupted.
    assert {name for kind, name, _ in first + second if kind == "start"} == {trial.name for trial in run.trials()}
    for trial in (trial for trial in run.trials() if trial.seed == 2):
        (_, _, config), *results, (ending, _, last) = (event for event in second if event[1] == trial.name)
        assert config == {"backbone": trial.backbone, "seed": 2, **trial.setting}
        seen = [[result[key] for key in ("step", "dev_score", "dev_loss", "train_loss")] for _, _, result in results]
        assert seen == [[each.step, each.score, each.loss, each.train_loss] for each in trial.evaluations]
        assert (ending, last["status"]) == ("error" if trial.status == "diverged" else "complete", trial.status)
        if results:
            assert last["dev_score"] == trial.evaluations[-1].score
            assert len((run.callbacks_folder / trial.name / "progress.csv").read_text().splitlines()) == 1 + len(
                results
            )
    assert {"completed", "pruned", "diverged"} == {trial.status for trial in run.trials() if trial.seed == 2}
