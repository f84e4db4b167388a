"""MLflow: a run for the search, which also gets the ensemble and the report, and under it a run for each trial.

The runs carry the search's id as a tag, so what has been sent is found in the store itself.
"""

import os
import re
import time
from pathlib import Path
from typing import Any

from tune_almen.tracking.entries import Entry

_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # Its own defaults wait for minutes. The sender tries again by itself.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
}
_STATUS = {"running": "RUNNING", "finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
_SEARCH_TAG, _TRIAL_TAG = "tune_almen.search", "tune_almen.trial"


class MLflowTracker:
    def __init__(self, name: str, search_id: str) -> None:
        from mlflow import MlflowClient

        self._client, self._name, self._id = MlflowClient(), name, search_id
        self._experiment = self._find_experiment()
        self._runs: dict[str, Any] | None = None
        """By the trial's name. That of the search is empty."""

    def _find_experiment(self) -> Any:
        if chosen := os.environ.get("MLFLOW_EXPERIMENT_ID"):
            return self._client.get_experiment(chosen)
        first = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "tune-almen"
        # A deleted experiment keeps its name, and restoring it would bring back the runs that its user has deleted.
        name, number = first, 1
        while (found := self._client.get_experiment_by_name(name)) and found.lifecycle_stage == "deleted":
            number += 1
            name = f"{first}-{number}"
        return found or self._client.get_experiment(self._client.create_experiment(name))

    def where(self) -> str:
        if self._runs is None:  # After a failure, which its deletion may have caused.
            self._experiment = self._find_experiment()
        uri = re.sub(r"//[^/@]*@", "//", self._client.tracking_uri)  # Without a password.
        return f"MLflow at {uri}, experiment {self._experiment.name}"

    def _find_runs(self) -> dict[str, Any]:
        runs: dict[str, Any] = {}
        page = None
        while page is None or page.token:
            query, token = f"tags.`{_SEARCH_TAG}` = '{self._id}'", page.token if page else None
            page = self._client.search_runs([self._experiment.experiment_id], query, page_token=token)
            runs |= {run.data.tags.get(_TRIAL_TAG, ""): run for run in page}
        return runs

    def _run(self, runs: dict[str, Any], trial: str) -> Any:
        if trial not in runs:
            tags = {_SEARCH_TAG: self._id}
            tags |= {_TRIAL_TAG: trial, "mlflow.parentRunId": self._run(runs, "").info.run_id} if trial else {}
            runs[trial] = self._client.create_run(
                self._experiment.experiment_id, tags=tags, run_name=trial or self._name
            )
        return runs[trial]

    def send(self, entry: Entry) -> None:
        # A request that fails may have taken effect, so the store is then asked again.
        runs = self._find_runs() if self._runs is None else self._runs
        self._runs = None
        key = entry.name if entry.kind == "trial" else ""
        has_state = entry.kind in ("search", "trial") or key not in runs  # A new run would otherwise never end.
        run = self._run(runs, key)
        if self._update(run, entry, _STATUS[entry.state] if has_state else run.info.status):
            runs[key] = self._client.get_run(run.info.run_id)
        self._runs = runs
        for path in entry.files:  # Last, since files often go to another store, with keys of its own.
            self._client.log_artifact(run.info.run_id, str(path))

    def _update(self, run: Any, entry: Entry, status: str) -> bool:
        """Returns whether anything was new."""
        from mlflow.entities import Metric, Param, RunTag

        client, run_id, stored, now = self._client, run.info.run_id, run.data, int(1000 * time.time())
        notes = entry.notes | {"evaluations": str(len(entry.curve))} if entry.curve else entry.notes
        # A parameter cannot change, so what a later command has changed becomes a tag.
        settings = {key: str(value)[:500] for key, value in entry.settings.items()}
        notes = notes | {key: value for key, value in settings.items() if stored.params.get(key, value) != value}
        params = [Param(key, value) for key, value in settings.items() if key not in stored.params]
        tags = [RunTag(key, value[:5000]) for key, value in notes.items() if stored.tags.get(key, "") != value[:5000]]
        metrics = [
            Metric(key, value, now, 0) for key, value in entry.scores.items() if stored.metrics.get(key) != value
        ]
        if entry.curve and tags:
            drawn = {(each.step, each.value) for each in client.get_metric_history(run_id, "dev_loss")}
            new = {step: scores for step, scores in entry.curve.items() if (step, scores["dev_loss"]) not in drawn}
            metrics += [Metric(key, value, now, step) for step, scores in new.items() for key, value in scores.items()]
        if metrics or params or tags:
            client.log_batch(run_id, metrics, params, tags)
        if status != run.info.status:
            (client.update_run if status == "RUNNING" else client.set_terminated)(run_id, status)
        return bool(metrics or params or tags) or status != run.info.status


def connect(folder: Path, search_id: str) -> MLflowTracker:
    os.environ.update(_DEFAULTS | os.environ)
    return MLflowTracker(folder.name, search_id)
