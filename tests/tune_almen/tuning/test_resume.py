import errno
import json
import re
import shutil
from itertools import count
from pathlib import Path

import pytest
from optuna.trial import TrialState

from almen_runtime.errors import InputError, WorkError
from ensemble.fit import fit
from tests.searches import outcome, recorded
from tests.tiny_models import tiny_backbone
from tune_almen.store.run import Run
from tune_almen.store.writer import run_lock
from tune_almen.training.finetuner import FineTuner
from tune_almen.tuning.jobs import TrainJob
from tune_almen.tuning.scheduling.pruning import Pruner
from tune_almen.tuning.strategies import optuna_sampler

RANGES = {
    "grid": {"learning_rate": {"low": 1e-4, "high": 1, "log": True}, "batch_size": {"low": 8, "high": 32}},
    "search": {"searcher": "optuna", "trials": 8},
}
OPTUNA = {"space": RANGES, "learning_rates": None, "dropout": [0.0, 0.1]}


def trained(inline):
    return [job.name for job in inline.jobs if isinstance(job, TrainJob)]


def interrupt_after(inline, reports):
    seen = []

    def hook(job, report):
        seen.append(report)
        if len(seen) == reports:
            raise KeyboardInterrupt

    inline.hook = hook


def test_a_finished_search_has_nothing_left_to_do(inline):
    before = outcome(inline().folder)
    assert outcome(inline().folder) == before
    assert inline.jobs == []


@pytest.mark.parametrize("options", [{"seeds": [1, 2]}, OPTUNA], ids=["grid", "optuna"])
def test_a_search_interrupted_again_and_again_ends_as_an_undisturbed_one(inline, calm, options):
    expected = calm(**options)
    for attempt in range(100):
        interrupt_after(inline, 7 + attempt % 3)
        try:
            inline(checkpoint_every=0.001, **options)
            break
        except KeyboardInterrupt:
            assert "running" not in (inline.folder / "trials.csv").read_text()
    assert attempt >= 3
    assert outcome(inline.folder) == expected


@pytest.mark.parametrize("call", [6, 7, 8])
def test_an_interruption_between_an_evaluation_and_its_decision(inline, calm, monkeypatch, call):
    options = {"learning_rates": [3e-3, 0.3, 1]}
    expected, judge, calls = calm(**options), Pruner.reason_to_stop, count(1)

    def interrupted(self, trial):
        if next(calls) == call:
            raise KeyboardInterrupt
        return judge(self, trial)

    monkeypatch.setattr(Pruner, "reason_to_stop", interrupted)
    with pytest.raises(KeyboardInterrupt):
        inline(**options)
    assert outcome(inline(**options).folder) == expected


def test_a_damaged_checkpoint_costs_only_its_steps(inline, calm):
    expected = calm()
    interrupt_after(inline, 4)
    with pytest.raises(KeyboardInterrupt):
        inline(checkpoint_every=0.001)
    (checkpoint,) = inline.folder.rglob("checkpoint.safetensors")
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    assert outcome(inline().folder) == expected
    assert any("checkpoint is damaged" in line for line in inline.said)


def test_a_worker_killed_for_memory_is_retried_with_smaller_micro_batches(inline, tmp_path):
    calm = inline(out=tmp_path / "calm", learning_rates=[3e-3], dropout=[0.0]).members()[0]
    inline.hook = lambda job, report: "out of memory" if len(inline.jobs) == 1 else None
    (member,) = inline(learning_rates=[3e-3], dropout=[0.0]).members()
    assert any("computed 4 rows at a time" in line for line in inline.said)
    assert member.logits("dev").values == pytest.approx(calm.logits("dev").values, abs=0.02)


def test_a_trial_whose_workers_keep_dying_fails(inline):
    inline.hook = lambda job, report: "segmentation fault"
    with pytest.raises(WorkError, match="its worker died 3 times: segmentation fault"):
        inline(learning_rates=[3e-3])


def test_a_trial_goes_on_from_a_checkpoint_inside_an_epoch(inline):
    interrupt_after(inline, 4)
    with pytest.raises(KeyboardInterrupt, match="same command continues"):
        inline(checkpoint_every=0.001)
    steps = []
    inline.hook = lambda job, report: steps.append(report.step)
    run = inline()
    assert steps[0] == 10  # The checkpoint is of step 9.
    assert not list(run.folder.rglob("checkpoint*"))


@pytest.mark.parametrize("survived", range(5))
def test_a_kill_while_a_member_is_replaced_loses_nothing(inline, calm, tmp_path, monkeypatch, survived):
    """Each rename of a member or candidate is followed by a state from which the run must open and resume."""
    options = {"learning_rates": [1e-4, 1e-3, 3e-3], "scheduler": "none"}
    expected = calm(**options)
    rename, renames = Path.rename, []

    def copy_the_state(self, target):
        rename(self, target)
        if len(renames) == survived:
            shutil.copytree(inline.folder, tmp_path / "killed")
        renames.append(target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", copy_the_state)
        inline(**options)
    (member,) = Run.open(tmp_path / "killed").members()
    assert member.logits("dev").values.shape == (60, 2)
    assert outcome(inline(out=tmp_path / "killed", **options).folder) == expected


def test_more_values_run_only_the_new_trials_and_make_the_ensemble_stale(inline, base, roberta):
    run = inline(learning_rates=[1e-3], scheduler="none")
    fit(run.folder)
    assert not run.ensemble_is_stale()
    inline(learning_rates=[1e-3, 1e-2], max_lengths=[32, 64], scheduler="none")
    assert trained(inline) == ["bert-seed1-lr1e-2-len64"]
    assert run.ensemble_is_stale()
    inline(learning_rates=[1e-2], seeds=[1, 2], backbones=[roberta, *base["backbones"]], scheduler="none")
    assert sorted(trained(inline)) == [
        f"{group}-lr1e-2-len32" for group in ("bert-seed2", "roberta-seed1", "roberta-seed2")
    ]
    assert len(run.members()) == 4
    assert len(run.trials()) == 5


@pytest.mark.parametrize("searcher", ["grid", "optuna"])
def test_a_run_stored_without_frozen_layers_froze_none(inline, searcher):
    options = {"learning_rates": [3e-3], "searcher": searcher, "first_seed_only": True}
    for path in inline(**options).folder.rglob("*.json"):
        path.write_text(re.sub(r'"frozen_layers": (0|\[\s*0\s*\]),', "", path.read_text()))
        assert "frozen_layers" not in path.read_text()
    with pytest.raises(InputError, match=r"frozen_layers was \[0\], and is now \[1\]"):
        inline(**options, frozen_layers=[1])
    whole, frozen, follower = inline(**options, frozen_layers=[0, 1], seeds=[1, 2]).trials()
    assert trained(inline) == ["bert-seed1-lr3e-3-len32-frozen_layers1", follower.name]
    assert frozen.evaluations[0].loss != whole.evaluations[0].loss


def test_other_data_or_settings_are_refused_and_nothing_changes(inline, base, tmp_path):
    own = shutil.copytree(base["backbones"][0], tmp_path / "bert")
    first = {"backbones": [own], "learning_rates": [3e-3]}
    run = inline(**first)
    files = {path: path.read_bytes() for path in run.folder.rglob("*") if path.is_file()}
    (tmp_path / "texts.csv").write_text(base["train"].read_text().replace("good", "best", 1))
    (tmp_path / "labels.csv").write_text(base["dev"].read_text().replace("positive", "negative", 1))
    for change, message in [
        ({"epochs": 4}, "epochs was 3, and is now 4"),
        ({"batch_size": [8]}, r"batch_size was \[16\], and is now \[8\]"),
        ({"metric": "mcc"}, "metric was accuracy, and is now mcc"),
        ({"scheduler": "none"}, "scheduler was asha, and is now none"),
        ({"no_weights": True}, "keep_weights was True, and is now False"),
        ({"max_train": 100}, "train data had 160 rows, and now has 100"),
        ({"train": tmp_path / "texts.csv"}, "train data has other texts"),
        ({"dev": tmp_path / "labels.csv"}, "dev data has other labels"),
    ]:
        with pytest.raises(InputError, match=message):
            inline(**first | change)
    tiny_backbone(own, initializer_range=0.05)
    with pytest.raises(InputError, match="has other weights"):
        inline(**first)
    assert {path: path.read_bytes() for path in run.folder.rglob("*") if path.is_file()} == files


def test_a_folder_that_is_no_run_is_left_alone(inline):
    inline.folder.mkdir()
    (inline.folder / "thesis.tex").write_text("years of work")
    with pytest.raises(InputError, match=r"is not a run, and holds other files \(thesis.tex\)"):
        inline()
    assert [path.name for path in inline.folder.iterdir()] == ["thesis.tex"]


def test_a_live_folder_is_refused(inline):
    inline(learning_rates=[3e-3])
    with run_lock(inline.folder), pytest.raises(InputError, match="Another search is running"):
        inline()


def test_a_newer_format_is_refused(inline):
    inline.folder.mkdir()
    (inline.folder / "run.json").write_text(json.dumps({"format_version": 999}))
    for command in (inline, lambda: fit(inline.folder)):
        with pytest.raises(InputError, match=r"format version 999.*Upgrade"):
            command()


def test_a_damaged_record_is_refused(inline):
    inline.folder.mkdir()
    (inline.folder / "run.json").write_text(json.dumps({"format_version": 1}))
    with pytest.raises(InputError, match=r"run\.json is damaged \(it lacks 'task'\)"):
        inline()


def test_an_unfinished_run_fits_and_resumes_after_a_move(inline, calm, tmp_path):
    expected = calm(seeds=[1, 2])

    def stop_in_the_second_seed(job, report):
        if job.group == "bert-seed2":
            raise KeyboardInterrupt

    inline.hook = stop_in_the_second_seed
    with pytest.raises(KeyboardInterrupt):
        inline(seeds=[1, 2])
    moved = inline.folder.rename(tmp_path / "moved élsewhere")
    fit(moved)
    assert len(json.loads((moved / "ensemble" / "ensemble.json").read_text())["members"]) == 1
    inline.hook = lambda job, report: None
    assert outcome(inline(out=moved, seeds=[1, 2]).folder) == expected


def test_a_full_disk_ends_the_search_and_leaves_it_resumable(inline, calm, monkeypatch):
    expected = calm()

    def full(self, folder):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(WorkError, match=r"disk is full.*run the same command again"):
        patch.setattr(FineTuner, "save_model", full)
        inline()
    assert outcome(inline().folder) == expected


def test_one_backbones_failure_spares_the_others_and_is_retried_later(inline, base, roberta, monkeypatch):
    train, options = FineTuner.train, {"backbones": [roberta, *base["backbones"]]}

    def failing(self, *arguments, **keywords):
        if self._model.config.model_type == "roberta":
            raise RuntimeError("a kernel is missing")
        return train(self, *arguments, **keywords)

    with monkeypatch.context() as patch, pytest.raises(WorkError, match=r"roberta-seed1 has no.*a kernel is missing"):
        patch.setattr(FineTuner, "train", failing)
        inline(**options)
    assert [member.info.name for member in Run.open(inline.folder).members()] == ["bert-seed1"]
    assert [trial.status for trial in recorded(inline.folder)].count("failed") == 3
    assert len(inline(**options).members()) == 2
    assert all(name.startswith("roberta") for name in trained(inline))


def test_optuna_draws_from_ranges_and_knows_pruned_trials_as_pruned(inline, monkeypatch):
    studies, study_of = [], optuna_sampler.study_of
    monkeypatch.setattr(
        optuna_sampler, "study_of", lambda *arguments: studies.append(study_of(*arguments)) or studies[-1]
    )
    trials = inline(**OPTUNA).trials()
    assert len({trial.setting["learning_rate"] for trial in trials}) == 8
    assert all(type(trial.setting["batch_size"]) is int and 8 <= trial.setting["batch_size"] <= 32 for trial in trials)
    assert {trial.setting["dropout"] for trial in trials} == {0.0, 0.1}
    states = [trial.state for trial in studies[-1].trials[:7]]
    assert states == [TrialState.COMPLETE if trial.status == "completed" else TrialState.PRUNED for trial in trials[:7]]
    assert TrialState.PRUNED in states
    inline(**OPTUNA, trials=10)
    assert len(trained(inline)) == 2


def test_optuna_repeats_no_setting_of_a_small_grid(inline):
    trials = inline(searcher="optuna", max_lengths=[20, 32]).trials()
    assert sorted((t.setting["learning_rate"], t.setting["max_length"]) for t in trials) == [
        (1e-3, 32),
        (3e-3, 32),
        (1e-2, 32),
    ]


def test_later_seeds_can_take_the_first_seeds_best_setting(inline):
    run = inline(seeds=[5, 6, 7], first_seed_only=True)
    assert [trial.seed for trial in run.trials()] == [5, 5, 5, 6, 7]
    assert [member.info.setting for member in run.members()] == [run.members()[0].info.setting] * 3
    inline(seeds=[5, 6, 7], first_seed_only=True)
    assert inline.jobs == []


def test_a_later_seed_takes_the_best_setting_of_an_earlier_command(inline):
    inline(learning_rates=[3e-3], first_seed_only=True)
    run = inline(learning_rates=[1e-6], seeds=[1, 2], first_seed_only=True)
    assert [member.info.setting["learning_rate"] for member in run.members()] == [3e-3, 3e-3]


def test_optuna_tries_values_that_replace_earlier_ones(inline):
    inline(searcher="optuna", learning_rates=[1e-3, 3e-3])
    inline(searcher="optuna", learning_rates=[3e-3, 1e-2], max_lengths=[64])
    assert trained(inline) == ["bert-seed1-lr1e-2-len64"]


def test_optuna_searches_a_range_that_has_moved(inline):
    inline(searcher="optuna", trials=2, learning_rates={"low": 1e-5, "high": 1e-4})
    trials = inline(searcher="optuna", trials=2, learning_rates={"low": 1e-3, "high": 1e-2}).trials()
    assert [trial.setting["learning_rate"] >= 1e-3 for trial in trials] == [False, False, True, True]


def test_an_added_trial_is_pruned_against_the_earlier_ones(inline):
    inline(learning_rates=[3e-3], warmup=[0.4])
    assert [trial.status for trial in inline(learning_rates=[1], warmup=[0.4]).trials()] == ["completed", "pruned"]


def test_a_backbone_under_another_path_is_the_same_backbone(inline, calm, base, tmp_path):
    expected = calm()
    interrupt_after(inline, 4)
    with pytest.raises(KeyboardInterrupt):
        inline()
    inline.hook = lambda job, report: None
    moved = shutil.copytree(base["backbones"][0], tmp_path / "moved")
    assert outcome(inline(backbones=[moved]).folder) == expected
    with pytest.raises(InputError, match="batch_size was"):
        inline(backbones=[moved], batch_size=[8])
