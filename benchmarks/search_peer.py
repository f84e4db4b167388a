"""The peer's search: `Trainer.hyperparameter_search` with Ray's ASHA, on the space of one of our runs.

It is given the run's rows, backbone, grid, steps, evaluations, rungs and cores, and is spared all it can be: its rows
are tokenized beforehand, and it saves no weights and does not score test.

    python -m benchmarks.search_peer RUN RESULT.json [--by-length] [--trials N]
"""

import argparse
import json
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from almen_runtime.readout.tokenization import Tokenized, tokenize
from benchmarks.peer import Collator, PeerModel, examples, training_arguments
from search_spaces.schema import Space
from tune_almen.data.loading import load_task
from tune_almen.store.run import Run
from tune_almen.task import Task
from tune_almen.training.recipe import Recipe
from tune_almen.tuning.local_ray import local_ray
from tune_almen.tuning.planning.hardware import usable_cpus
from tune_almen.tuning.planning.trial_data import TrialData


class SearchingTrainer(transformers.Trainer):
    """Trainer can search only its own arguments, so the max length picks the rows here."""

    rows_by_length: dict[int, tuple[list[Any], list[Any]]]

    def train(self, *arguments: Any, trial: Any = None, **keywords: Any) -> Any:
        self.train_dataset, self.eval_dataset = self.rows_by_length[trial["max_length"]]
        self.began = 0.0
        return super().train(*arguments, trial=trial, **keywords)

    def training_step(self, *arguments: Any, **keywords: Any) -> Any:
        self.began = self.began or time.perf_counter()
        return super().training_step(*arguments, **keywords)

    def _report_to_hp_search(self, trial: Any, step: int, metrics: dict[str, float]) -> None:
        super()._report_to_hp_search(trial, step, metrics | {"step": step, "work": time.perf_counter() - self.began})

    def _get_train_sampler(self, train_dataset: Any = None) -> Any:
        if self.args.train_sampling_strategy != "group_by_length":
            return super()._get_train_sampler(train_dataset)
        lengths = [max(map(len, row["input_ids"])) for row in self.train_dataset]
        return transformers.trainer_pt_utils.LengthGroupedSampler(self.args.train_batch_size, lengths=lengths)


@dataclass
class Peer:
    run: Run
    space: Space = field(init=False)
    task: Task = field(init=False)
    splits: dict[str, Tokenized] = field(init=False)
    recipe: Recipe = field(init=False)

    def __post_init__(self) -> None:
        self.space = Space.model_validate(self.run.record["space"])
        self.task = load_task(self.space.task, self.space.data, notify=lambda message: None)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.space.backbones[0].name)
        self.splits = {name: tokenize(rows, self.task.info, self.tokenizer) for name, rows in self.task.splits.items()}
        inputs = TrialData.of(self.task, self.space.training)
        self.recipe = inputs.recipe(self.run.trials()[0].setting, self.space.seeds[0], self.task.train.known_labels)

    @property
    def grid(self) -> dict[str, list[Any]]:
        stored = self.run.record["space"]["backbones"][0]
        return {name: stored[name] for name in ("learning_rate", "max_length")}

    def trainer(self, scratch: Path, pad_to: int | None = None, **changes: Any) -> SearchingTrainer:
        backbone, lengths = self.space.backbones[0].name, self.grid["max_length"]
        rows = {n: (examples(self.splits["train"].cut(n)), examples(self.splits["dev"].cut(n))) for n in lengths}
        every = self.recipe.total_steps // self.space.training.evaluation_count
        arguments = {"do_eval": True, "eval_strategy": "steps", "eval_steps": every, "label_names": ["labels"]}
        trainer = SearchingTrainer(
            model_init=lambda: PeerModel(backbone, 1),
            args=training_arguments(scratch, self.recipe, **arguments | changes),
            data_collator=Collator(self.tokenizer.pad_token_id, len(self.task.info.labels), pad_to),
            train_dataset=rows[lengths[0]][0],
            eval_dataset=rows[lengths[0]][1],
            compute_metrics=lambda got: {"accuracy": float(np.mean(got.predictions.argmax(axis=1) == got.label_ids))},
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.rows_by_length = rows
        return trainer

    def search(self, scratch: Path, *, by_length: bool, trials: int | None) -> dict[str, Any]:
        trainer = self.trainer(scratch, train_sampling_strategy="group_by_length" if by_length else "random")
        (rungs,), evaluations = self.run.record["rungs"].values(), self.space.training.evaluation_count
        grid = self.grid | {"learning_rate": self.grid["learning_rate"][:trials]}
        with local_ray(self.space.resources.max_concurrent or usable_cpus(), object_bytes=10**8):
            from ray import tune

            best = trainer.hyperparameter_search(
                hp_space=lambda _: {name: tune.grid_search(values) for name, values in grid.items()},
                compute_objective=lambda metrics: metrics["eval_accuracy"],
                n_trials=1,
                direction="maximize",
                backend="ray",
                scheduler=tune.schedulers.ASHAScheduler(
                    metric="objective",
                    mode="max",
                    max_t=evaluations,
                    grace_period=rungs[0] if rungs else evaluations,
                    reduction_factor=self.space.search.reduction_factor,
                ),
                resources_per_trial={"cpu": 1},
                storage_path=str(scratch),
                verbose=0,
            )
        results = [trial.last_result for trial in best.run_summary.trials]
        return {
            "trials": len(results),
            "steps": sum(result["step"] for result in results),
            "work_seconds": sum(result["work"] for result in results),
            "winner": best.hyperparameters,
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("result", type=Path)
    parser.add_argument("--by-length", action="store_true", help="use Trainer's grouping by length")
    parser.add_argument("--trials", type=int, help="only the first N learning rates")
    flags = parser.parse_args()
    # Through its module's name, so that Ray's workers import the classes and are not sent them.
    from benchmarks import search_peer

    with tempfile.TemporaryDirectory() as folder:
        found = search_peer.Peer(Run.open(flags.run)).search(
            Path(folder), by_length=flags.by_length, trials=flags.trials
        )
    flags.result.write_text(json.dumps(found))
