"""The automatic search, on tiny encoders and a clock that runs on the work done."""

import json

import numpy as np
import pandas as pd
import pytest
from transformers import AutoTokenizer
from tune_almen.tuning.strategies.automatic.rounds import next_rate

from almen_runtime.errors import InputError
from reports.page import report
from search_spaces.loading import load_space, preset_names
from tests.ensemble.pools import quick_fit
from tests.tiny_models import tiny_backbone
from tune_almen.search import plan
from tune_almen.training import finetuner
from tune_almen.training.finetuner import FineTuner
from tune_almen.training.scoring import Scorer
from tune_almen.tuning.planning.hardware import Machine
from tune_almen.tuning.strategies.automatic import shortlist
from tune_almen.tuning.strategies.automatic.shortlist import Candidate

UNNAMED = dict.fromkeys(["backbones", "learning_rates", "max_lengths", "epochs"]) | {"precision": "fp32"}
A_TOKEN = 1e-3


@pytest.fixture
def clock(monkeypatch):
    """`clock.step` is the seconds of a token in training. Scoring takes `A_TOKEN`."""

    class Clock:
        now, step = 1e9, 4.4 * A_TOKEN

    def read():
        Clock.now += 1e-6
        return Clock.now

    def train(self, *arguments, inner=FineTuner.train, **keywords):
        progress = inner(self, *arguments, **keywords)
        Clock.now += progress.tokens * Clock.step
        return progress

    def outputs(self, data, *rest, inner=Scorer.outputs):
        Clock.now += len(data.token_ids) * A_TOKEN
        return inner(self, data, *rest)

    for name in ("time", "monotonic"):
        monkeypatch.setattr(f"time.{name}", read)
    monkeypatch.setattr(FineTuner, "train", train)
    monkeypatch.setattr(Scorer, "outputs", outputs)
    return Clock


@pytest.fixture
def automatic(inline, base, clock):
    def run(**options):
        began = clock.now
        done = inline(**UNNAMED | {"candidates": base["backbones"]} | options)
        run.seconds = clock.now - began
        return done

    return run


def logits(run):
    return {member.info.name: member.logits("test").values.tobytes() for member in run.all_members()}


def test_only_a_space_that_names_no_choice_is_automatic():
    assert load_space(train="a.csv", time_budget="1m", metric="f1", refit=True, precision="fp32").named_choices == []
    for name, value in {"backbones": ["a"], "epochs": 3, "seeds": [1], "batch_size": 16, "searcher": "grid"}.items():
        assert load_space(train="a.csv", **{name: value}).named_choices == [name]
    assert all(load_space(name).named_choices for name in preset_names())
    with pytest.raises(InputError, match="--candidates is for an automatic search, but epochs is given"):
        load_space(train="a.csv", candidates=["a"], epochs=2)


def test_quick_members_come_first_and_spare_time_goes_to_rates_and_seeds(automatic, inline):
    run = automatic(time_budget=420)
    assert run.finished and 0.6 * 420 < automatic.seconds < 420
    assert [line.split()[1] for line in inline.said if line.startswith("Quick")] == ["n-grams", "bert-probe"]
    first, second, *_, last = run.trials()
    assert (second.setting["learning_rate"], last.seed > 1) == (2 * first.setting["learning_rate"], True)
    assert quick_fit(run)[0].result.test == 1
    page = report(run).read_text(encoding="utf-8")
    assert all(reason.split(",")[0] in page for reason in run.record["automatic"]["reasons"])


@pytest.mark.parametrize("slowness", [1, 3])
def test_a_trial_is_cooled_down_within_the_budget_and_its_space_repeats_it(
    automatic, inline, clock, monkeypatch, tmp_path, slowness
):
    rates, rate_at = [], finetuner.rate_at
    monkeypatch.setattr(finetuner, "rate_at", lambda *arguments: rates.append(rate_at(*arguments)) or rates[-1])
    clock.step *= slowness  # The plan cannot know of it.
    run = automatic(time_budget=40 * slowness)
    (trial,) = run.trials()
    assert 0.9 < automatic.seconds / (40 * slowness) < 1.1
    assert trial.status == "completed" and rates[-1] == pytest.approx(max(rates) * 2 / trial.total_steps)
    assert "time_budget" not in run.space_file.read_text()
    again = inline(run.space_file, out=tmp_path / "again", **UNNAMED, train=None, dev=None, test=None)
    assert logits(again) == logits(run) and len(logits(run)) == 3


def test_a_machine_that_slows_down_late_still_gets_a_cooled_model_in_time(automatic, inline, clock):
    def slow_down(job, report):
        if report.total_steps and report.step > 0.6 * report.total_steps:
            clock.step = 15 * A_TOKEN

    inline.hook = slow_down
    (trial,) = automatic(time_budget=100).trials()
    assert (trial.status, trial.step) == ("completed", trial.total_steps) and automatic.seconds < 110


def test_a_budget_too_short_to_fine_tune_gives_quick_members(automatic, inline):
    run = automatic(time_budget=15)
    assert (run.finished, run.trials(), list(logits(run))) == (True, [], ["n-grams", "bert-probe"])
    assert any("Fine-tune nothing" in line for line in inline.said)
    assert quick_fit(run)[0].result.test == 1 and report(run).exists()


def test_quick_members_cannot_be_turned_off(automatic):
    assert list(logits(automatic(time_budget=15, quick_members=False))) == ["n-grams", "bert-probe"]


def test_resuming_keeps_the_decisions_and_a_longer_budget_adds_to_them(automatic, inline):
    def interrupt(job, report):
        if report.step > 20:
            raise KeyboardInterrupt

    inline.hook = interrupt
    with pytest.raises(KeyboardInterrupt):
        automatic(time_budget=100)
    before = json.loads((inline.folder / "run.json").read_text())["automatic"]
    inline.hook = lambda job, report: None
    run = automatic(time_budget=100)
    assert run.finished and run.record["automatic"]["reasons"] == before["reasons"]
    assert before["seconds"] + automatic.seconds < 110
    assert not any(line.startswith("Quick") for line in inline.said)

    kept = logits(run)
    assert logits(automatic()) == kept and inline.jobs == []
    assert len(automatic(time_budget=300).trials()) > 1


def test_a_resumed_trial_with_no_time_to_get_as_far_as_it_had_still_ends(automatic, inline, clock):
    def interrupt(job, report):
        if report.step > 80:
            raise KeyboardInterrupt

    inline.hook = interrupt
    with pytest.raises(KeyboardInterrupt):
        automatic(time_budget=110)
    inline.hook, clock.step = lambda job, report: None, 2 * clock.step
    (trial,) = automatic(time_budget=110).trials()
    assert trial.status == "completed" and trial.total_steps < max(each.step for each in trial.evaluations)


def test_encoders_that_were_missing_are_tried_again(automatic, inline, tmp_path):
    assert list(logits(automatic(time_budget=50, candidates=[tmp_path / "later"]))) == ["n-grams"]
    assert any("The search goes on without it" in line for line in inline.said)
    run = automatic(time_budget=50, candidates=[tiny_backbone(tmp_path / "later")])
    assert list(logits(run)) == ["later-seed1", "n-grams", "later-probe"]


def test_trials_that_start_together_each_get_all_the_time(automatic, inline, base, tmp_path, monkeypatch):
    monkeypatch.setattr("tune_almen.tuning.execution.private_ray.this_machine", lambda: Machine(16, 0, 2**34))
    automatic(time_budget=300, candidates=[*base["backbones"], tiny_backbone(tmp_path / "twin")], max_concurrent=2)
    assert [job.share.parts for job in inline.jobs[:1]] == [1]
    assert len({job.trial.backbone for job in inline.jobs if hasattr(job, "trial")}) == 2


def test_a_later_command_can_name_further_seeds(automatic, inline):
    (first,) = automatic(time_budget=50).trials()
    old, new = automatic(seeds=[1, 2], candidates=None).trials()
    assert (old, new.seed, new.setting) == (first, 2, first.setting)


def test_a_finished_search_can_be_refitted(automatic):
    automatic(time_budget=50)
    run = automatic(time_budget=50, refit=True)
    assert run.finished and [member.info.learnt_from_dev for member in run.all_members()] == [True] * 3


def test_a_refit_is_paid_for_out_of_the_budget(automatic):
    run = automatic(time_budget=80, refit=True)
    assert run.finished and run.members("refitted") and 72 < automatic.seconds < 88


def test_few_rows_get_folds_and_a_budget_without_being_asked(automatic, inline):
    run = automatic(dev=None)
    assert (run.folds, run.record["automatic"]["budget"], run.record["rows"]["dev"]) == (5, 180, 160)
    assert "The budget is 3 min, which suits 160 train rows" in "".join(inline.said)
    assert run.members("folds") and automatic.seconds < 198


def test_test_labels_take_part_in_no_choice(automatic, base, tmp_path):
    rows = pd.read_csv(base["test"])
    rows.assign(label=rows["label"][::-1].to_numpy()).to_csv(tmp_path / "wrong.csv", index=False)
    right, wrong = automatic(time_budget=50), automatic(time_budget=50, test=tmp_path / "wrong.csv", out=tmp_path / "w")
    assert logits(right) == logits(wrong)


def test_evidence_picks_the_family_and_a_missing_encoder_is_skipped(automatic, inline, base, monkeypatch, tmp_path):
    blind = str(tiny_backbone(tmp_path / "blind", initializer_range=0.0))
    good, unused, missing = str(base["backbones"][0]), str(tmp_path / "unused"), str(tmp_path / "missing")
    families = [
        (Candidate(blind, 2, 32), Candidate(unused, 4, 32)),
        (Candidate(missing, 2, 32), Candidate(good, 2, 32)),
    ]
    monkeypatch.setattr(shortlist, "ENGLISH_READERS", [missing, blind])
    monkeypatch.setattr(shortlist, "families", lambda *_, **__: families)
    run = automatic(time_budget=100, candidates=None)
    assert {member.info.backbone for member in run.all_members()} == {"", good}
    assert sum(line.startswith("Warning") and missing in line for line in inline.said) == 1
    assert unused not in "".join(inline.said)


def test_a_dry_run_tells_the_decisions_and_writes_nothing(base, tmp_path):
    facts = plan(out=tmp_path / "run", train=base["train"], candidates=base["backbones"], estimate=True)
    assert (facts["kind"], facts["folds"], facts["estimated_seconds"], facts["trials"]) == ("classification", 5, 180, 1)
    assert "Fine-tune" in facts["automatic"]["reasons"][-1]
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "family"),
    [
        ("My new card has not arrived, and I would like to know when it will be delivered.", shortlist.SENTENCE),
        ("Meine neue Karte ist noch nicht angekommen, wann wird sie geliefert?", shortlist.MULTILINGUAL_SENTENCE),
        ("我的新卡还没有寄到。请问什么时候可以收到", shortlist.MULTILINGUAL_SENTENCE),
    ],
)
def test_the_tokenizer_tells_the_language(text, family):
    share = shortlist.whole_word_share([text], AutoTokenizer.from_pretrained(shortlist.ENGLISH_READERS[0]))
    assert shortlist.families(share, compares_texts=False)[0] == family


@pytest.mark.parametrize(
    ("tried", "expected"),
    [({2: 0.5}, 4), ({2: 0.5, 4: 0.6}, 8), ({2: 0.5, 4: 0.4}, 1), ({2: 0.5, 4: 0.4, 1: 0.4}, None), ({2: -np.inf}, 1)],
)
def test_a_grid_is_widened_while_its_winner_is_on_the_edge(tried, expected):
    assert next_rate(tried) == expected


def test_repeating_a_finished_search_mends_the_hashes_of_its_rows(automatic):
    file = automatic(time_budget=15).seen_file
    whole = file.read_bytes()
    file.write_bytes(b"damaged")
    automatic(time_budget=15)
    assert file.read_bytes() == whole
