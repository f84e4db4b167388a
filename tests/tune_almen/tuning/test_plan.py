import json
import shutil
import subprocess
import sys
from collections import namedtuple

import pandas as pd
import pytest

from almen_runtime.errors import InputError
from almen_runtime.readout import tokenization
from tests.searches import flags
from tests.tiny_models import tiny_backbone
from tune_almen.search import main, plan
from tune_almen.tuning.execution import private_ray
from tune_almen.tuning.jobs import Timing
from tune_almen.tuning.planning import plan as planning
from tune_almen.tuning.planning.defaults import default_backbones, default_dimensions
from tune_almen.tuning.planning.groups import backbone_slug
from tune_almen.tuning.planning.hardware import Machine
from tune_almen.tuning.scheduling import timed_steps


@pytest.fixture
def planned(base, tmp_path):
    def planned(space=None, **options):
        return plan(space, out=tmp_path / "run", notify=planned.said.append, **base | options)

    planned.said = []
    return planned


def test_max_lengths_that_truncate_nothing_are_one_trial(planned, inline):
    facts = planned(max_lengths=[6, 16, 20, 40], seeds=[1, 2])
    assert (facts["grid_points"], facts["trials"]) == (24, 12)
    assert facts["max_lengths"][0]["merged"] == [16, 20, 40]
    assert not inline.folder.exists()
    trials = inline(max_lengths=[6, 16, 20, 40], learning_rates=[3e-3]).trials()
    assert [(trial.setting["max_length"], trial.merged_max_lengths) for trial in trials] == [
        (40, [16, 20, 40]),
        (6, []),
    ]
    assert "max lengths 16, 20, 40 truncate nothing in train and dev" in "\n".join(inline.said)


def test_a_long_dev_row_keeps_lengths_apart_and_a_long_test_row_does_not(planned, base, tmp_path):
    for split, trials in (("dev", 6), ("test", 3)):
        longer = tmp_path / f"{split}.csv"
        longer.write_text(base[split].read_text() + f"long,{'good ' * 25},positive\n")
        assert planned(max_lengths=[20, 40], **{split: longer})["trials"] == trials


def test_the_papers_grid_on_comve_a(official_data, tmp_path):
    backbones = ["sentence-transformers/all-MiniLM-L6-v2"]
    facts = plan("almen-a", data=official_data / "comve", backbones=backbones, out=tmp_path / "run", notify=print)
    assert (facts["grid_points"], facts["trials"]) == (36, 12)
    assert facts["rows"] == {"train": 10_000, "dev": 997, "test": 1_000}
    assert facts["groups"][0]["rungs"] == [2, 6, 18]


def test_backbones_with_one_tokenizer_tokenize_once(planned, base, tmp_path, monkeypatch):
    twin, calls = shutil.copytree(base["backbones"][0], tmp_path / "twin"), []
    monkeypatch.setattr(
        "tune_almen.tuning.planning.trial_data.tokenize",
        lambda *a, **k: calls.append(1) or tokenization.tokenize(*a, **k),
    )
    assert planned(backbones=[*base["backbones"], twin], seeds=[1, 2], max_lengths=[6, 8])["trials"] == 24
    assert len(calls) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_lengths": [129]}, "129 is more than the 128 tokens"),
        ({"warmup_steps": [30]}, "warm-up of 30 steps lasts as long"),
        ({"seeds": list(range(4000))}, "12,000 grid points, and the limit is 10,000"),
        ({"steps": 20}, "--epochs and --steps both"),
        ({"separate": ["warmup_steps"]}, "--separate names warmup_steps, which has no values"),
        ({"frozen_layers": [0, 2]}, "Cannot freeze 2 layers: .*bert has 2 layers.*--frozen-layers 1 or fewer"),
        ({"head": ["fresh", "reuse"]}, "--head reuse needs a checkpoint that is a classifier already, and .*bert is"),
        ({"trials": 5}, "Add --searcher optuna"),
        ({"template": ["{txt}"]}, "txt"),
        ({"cpus_per_trial": 9999}, r"--cpus-per-trial 9999 was asked for, but this machine has \d+ CPUs?"),
        ({"backbones": ["./nowhere"]}, "./nowhere is not a folder"),
    ],
)
def test_refusals(planned, options, message):
    with pytest.raises(InputError, match=message):
        planned(**options)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut short"), "broken"),
        (lambda folder: [file.unlink() for file in folder.glob("tokenizer*")], "broken"),
        (lambda folder: _edit(folder / "tokenizer.json", post_processor=None), "adds no special tokens"),
        (lambda folder: _edit(folder / "config.json", vocab_size=10), "the model has only 10"),
    ],
)
def test_a_broken_backbone_is_named(planned, base, tmp_path, damage, message):
    broken = shutil.copytree(base["backbones"][0], tmp_path / "broken")
    damage(broken)
    with pytest.raises(InputError, match=message):
        planned(backbones=[broken])


def _edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_dry_run_shows_the_plan_before_it_names_a_missing_backbone(base, tmp_path, capsys):
    options = base | {"backbones": [*base["backbones"], tmp_path / "gone"]}
    assert main(flags(**options, out=tmp_path / "run", dry_run=True)) == 2
    out, err = capsys.readouterr()
    assert "learning_rate: 0.003, 0.001, 0.01" in out
    assert f"Error: The backbone {tmp_path / 'gone'}" in err


def test_memory_is_reserved_for_the_dearest_of_a_backbones_groups(planned, monkeypatch):
    seen, allocate = [], planning.allocate
    monkeypatch.setattr(planning, "allocate", lambda *given: seen.extend(given[2].values()) or allocate(*given))
    for values in ([0, 1], [1, 0], [1]):
        planned(frozen_layers=values, separate=["frozen_layers"])
    assert [footprint.trained for footprint in seen] == [1, 1, 0.5]


def test_the_plan_shows_the_spaces_description_and_its_rates_as_given(inline, base):
    space = {"description": "Two rates", "data": {"train": base["train"]}, "backbones": base["backbones"]}
    inline(space, train=None, backbones=None, learning_rates=[1.5e-4, 1e-4], epochs=1)
    said = "\n".join(inline.said)
    assert "Space     Two rates" in said
    assert "learning_rate: 1.5e-4, 1e-4" in said


def test_frozen_layers_need_no_room_in_checkpoints(planned):
    whole, half = (planned(frozen_layers=[count], max_concurrent=1)["disk_bytes"] for count in (0, 1))
    assert half / whole == pytest.approx((1 + 2 + 3) / (1 + 2 + 6), abs=1e-4)


def test_too_little_disk_is_refused(planned, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("usage", "free")(1000))
    with pytest.raises(InputError, match=r"of disk at .* is free"):
        planned()


@pytest.mark.parametrize("options", [{"learning_rates": [1e-3]}, {"epochs": 1, "evals_per_epoch": 1}])
def test_a_warning_when_asha_cannot_prune(planned, options):
    planned()
    assert not any("cannot prune" in line for line in planned.said)
    planned(**options)
    assert any("cannot prune" in line for line in planned.said)


def test_the_estimate_grows_with_the_work(planned):
    assert 0 < planned(estimate=True)["estimated_seconds"] < planned(estimate=True, epochs=3000)["estimated_seconds"]


def test_defaults_suit_the_hardware_and_the_encoder():
    assert all("base" in backbone.name for backbone in default_backbones(gpu=True))
    assert not any("base" in backbone.name for backbone in default_backbones(gpu=False))
    small, large = (default_dimensions(size, 128, None, gpu=False, optuna=False) for size in (384, 1024))
    assert min(small["learning_rate"]) > max(large["learning_rate"])
    assert small["max_length"] == (128,)


def test_an_encoder_without_dropout_gets_none_unless_it_is_asked_for(inline, tmp_path):
    as_in_v2 = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "classifier_dropout_prob": 0.1}
    albert, bert = tiny_backbone(tmp_path / "albert", "albert", **as_in_v2), tiny_backbone(tmp_path / "bert")
    options = {"backbones": [str(albert), str(bert)], "learning_rates": [3e-3], "epochs": 1}

    def rates(run):
        return {member.info.backbone: member.info.setting["dropout"] for member in run.members()}

    assert rates(inline(**options)) == dict(zip(options["backbones"], (0, 0.1), strict=True))
    assert set(rates(inline(out=tmp_path / "asked", dropout=[0.2], **options)).values()) == {0.2}


def test_backbones_with_the_same_last_name_get_different_slugs():
    assert backbone_slug("org/Bert", set()) == "Bert"
    assert backbone_slug("other/bert", {"Bert"}).startswith("bert-")
    assert backbone_slug("runs/my run/members/x y/model", set()) == "x-y"


def test_mistakes_in_flags_and_files_are_refused_before_torch_is_imported(base, tmp_path):
    mistakes = [{"template": ["{txt}"]}, {"loss": ["huber"]}, {"trials": 5}, {"label": "nope"}, {"epochs": 0}]
    mistakes += [{"backbones": ["./nowhere"]}, {"backbones": [tmp_path]}, {"train": tmp_path / "gone.csv"}]
    commands = [flags(**base | each, out=tmp_path / "run") for each in mistakes]
    program = (
        f"import sys; from tune_almen.search import main; print(list(map(main, {commands})), 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == f"{[2] * len(mistakes)} False\n", done.stderr


def test_lora_gets_higher_rates_by_default_and_its_package_is_named(planned, monkeypatch, inline):
    pytest.importorskip("peft")
    unfit = tiny_backbone(inline.folder.with_name("xlm"), "xlm")
    with pytest.raises(InputError, match="xlm cannot take LoRA"):
        planned(lora_rank=[0, 2], backbones=[unfit])
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r'package peft.*pip install ".\[lora\]"'):
        patch.setitem(sys.modules, "peft", None)
        planned(lora_rank=[0, 2])
    run = inline(lora_rank=[2], learning_rates=None, epochs=1, evals_per_epoch=1)
    assert [trial.setting["learning_rate"] for trial in run.trials()] == [1e-3, 5e-4, 2e-3]
    assert run.members()[0].has_logits("test")


@pytest.mark.parametrize("seeds", [5, 6])
def test_oversampled_rows_pass_the_frozen_layers_once_in_the_estimate(planned, monkeypatch, seeds):
    monkeypatch.setattr(timed_steps, "_training_rates", lambda *_: (0.0, 1.0))
    monkeypatch.setattr(timed_steps, "_scoring_rates", lambda *_: (0.0, 0.0))
    train = pd.DataFrame({"text": [f"good film {n}" for n in range(100)], "label": ["a"] * 90 + ["b"] * 10})
    options = {"train": train, "dev": train[85:95], "test": None, "frozen_layers": [1], "seeds": list(range(seeds))}
    plain, over = (planned(**options, sampling=[way], estimate=True)["estimated_seconds"] for way in ("none", "over"))
    assert over == pytest.approx(plain, rel=0.2) and plain > 200


@pytest.mark.parametrize(("first_seed_only", "turns"), [(False, 1), (True, 2)])
def test_the_estimate_lets_later_seeds_wait_for_the_first(planned, monkeypatch, first_seed_only, turns):
    monkeypatch.setattr(private_ray, "this_machine", lambda: Machine(2, 0, 2**34))
    monkeypatch.setattr(timed_steps, "time_steps", lambda *_: (Timing(load=0, step=100, dev=0, test=500), 300))
    options = {
        "learning_rates": [1e-3],
        "seeds": [1, 2],
        "epochs": None,
        "steps": 10,
        "max_concurrent": 2,
        "cpus_per_trial": 1,
    }
    facts = planned(**options, first_seed_only=first_seed_only, estimate=True)
    # The trials, the last test, and the frozen layers, which the trials that run together share.
    assert facts["estimated_seconds"] == pytest.approx(turns * 1000 + 500 + turns * 150, abs=30)


def test_the_estimate_counts_the_writing_of_models(planned, monkeypatch):
    monkeypatch.setattr(timed_steps, "_training_rates", lambda *_: (0.0, 0.0))
    monkeypatch.setattr(timed_steps, "_scoring_rates", lambda *_: (0.0, 0.0))
    quick = planned(estimate=True)["estimated_seconds"]
    monkeypatch.setattr(timed_steps, "_WRITTEN_BYTES_A_SECOND", 100)
    assert planned(estimate=True)["estimated_seconds"] > quick + 100
    assert planned(estimate=True, no_weights=True, test=None)["estimated_seconds"] < quick + 100


def test_selective_backprop_is_refused_for_tags(planned, tmp_path):
    (train := tmp_path / "train.conll").write_text("Ann B-PER\nruns O\n\n" * 10 + "see O\nBob B-PER\n\n" * 10)
    with pytest.raises(InputError, match="--selective-backprop skips whole rows"):
        planned(train=train, dev=train, test=None, selective_backprop=0.25)
