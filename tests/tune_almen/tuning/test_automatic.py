"""The automatic search, on tiny encoders and a clock that runs on the work done."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from transformers import AutoTokenizer

from almen_runtime.errors import InputError, WorkError
from reports.page import report
from search_spaces.loading import load_space, preset_names
from tests.ensemble.pools import quick_fit
from tests.searches import write_reviews
from tests.tiny_models import tiny_backbone
from tune_almen.search import plan
from tune_almen.training import finetuner
from tune_almen.training.finetuner import FineTuner
from tune_almen.training.scoring import Scorer
from tune_almen.tuning.jobs import EncoderJob, NgramJob
from tune_almen.tuning.strategies.automatic import options, shortlist
from tune_almen.tuning.strategies.automatic.belief import Prior
from tune_almen.tuning.strategies.automatic.shortlist import Candidate

UNNAMED = dict.fromkeys(["backbones", "learning_rates", "max_lengths", "epochs"]) | {"precision": "fp32"}
A_TOKEN = 1e-3
TINY = Candidate("", 2, 32, "")
STUBBORN = Prior({"level": -6, "rows": -0.3, "length": -0.6, "rate squared": 0.1}, {}, 0.1, 0.2, 0.3)
"""Whatever tiny random encoders score, it expects more of them, and most of a long fine-tuning."""


@pytest.fixture
def clock(monkeypatch):
    """`clock.step` is the seconds of a token in training. Scoring takes `A_TOKEN`."""

    class Clock:
        now, step, speed, prior = 1e9, 3.6 * A_TOKEN, TINY.work(10) / A_TOKEN, STUBBORN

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
    monkeypatch.setattr("tune_almen.tuning.execution.quick_work.matrix_speed", lambda *_: Clock.speed)
    monkeypatch.setattr("tune_almen.tuning.strategies.automatic.chooser.fitted_prior", lambda: Clock.prior)
    monkeypatch.setattr(options, "_STEP", 100)  # No short trial comes before a long one.
    monkeypatch.setattr(FineTuner, "train", train)
    monkeypatch.setattr(Scorer, "outputs", outputs)
    return Clock


@pytest.fixture
def automatic(inline, base, clock):
    def run(**given):
        began = clock.now
        done = inline(**UNNAMED | {"candidates": base["backbones"]} | given)
        run.seconds = clock.now - began
        return done

    return run


def logits(run):
    return {member.info.name: member.logits("test").values.tobytes() for member in run.all_members()}


def is_repeat(again, run):
    """A probe's rows are encoded in other batches when it has no clock to watch."""
    members = zip(again.all_members(), run.all_members(), strict=True)
    is_close = all(
        np.allclose(one.logits("test").values, other.logits("test").values, atol=1e-2) for one, other in members
    )
    return is_close and all(logits(again)[name] == own for name, own in logits(run).items() if "probe" not in name)


def test_only_a_space_that_names_no_choice_is_automatic():
    assert load_space(train="a.csv", time_budget="1m", metric="f1", refit=True, precision="fp32").named_choices == []
    for name, value in {"backbones": ["a"], "epochs": 3, "seeds": [1], "batch_size": 16, "searcher": "grid"}.items():
        assert load_space(train="a.csv", **{name: value}).named_choices == [name]
    assert all(load_space(name).named_choices for name in preset_names())
    with pytest.raises(InputError, match="--candidates is for an automatic search, but epochs is given"):
        load_space(train="a.csv", candidates=["a"], epochs=2)


def said(inline, words):
    return any(words in line for line in inline.said)


def test_quick_members_come_first_and_spare_time_goes_to_further_trials(automatic, inline):
    run = automatic(time_budget=200)
    assert run.finished and 0.85 * 200 < automatic.seconds < 1.05 * 200
    assert [line.split()[1] for line in inline.said if line.startswith("Quick")] == ["n-grams", "bert-probe"]
    assert len(run.trials()) > 1 and all(member.has_logits("test") for member in run.all_members())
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
    assert is_repeat(again, run) and len(logits(run)) == 3


def test_a_machine_that_slows_down_late_still_gets_a_cooled_model_in_time(automatic, inline, clock):
    def slow_down(job, report):
        if report.total_steps and report.step > 0.6 * report.total_steps:
            clock.step = 15 * A_TOKEN

    inline.hook = slow_down
    (trial,) = automatic(time_budget=100).trials()
    assert (trial.status, trial.step) == ("completed", trial.total_steps) and automatic.seconds < 110


def test_a_budget_too_short_to_fine_tune_gives_quick_members(automatic, inline):
    run = automatic(time_budget=12)
    assert (run.finished, run.trials(), list(logits(run))) == (True, [], ["n-grams", "bert-probe"])
    assert said(inline, "nothing that would help fits in that time. A longer --time-budget")
    assert quick_fit(run)[0].result.test == 1 and report(run).exists()


def test_quick_members_cannot_be_turned_off(automatic):
    assert list(logits(automatic(time_budget=12, quick_members=False))) == ["n-grams", "bert-probe"]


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
    assert run.finished and run.record["automatic"]["reasons"][:3] == before["reasons"]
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


def test_a_longer_budget_trains_the_same_encoder_for_longer(automatic):
    (short,) = automatic(time_budget=30).trials()
    run = automatic(time_budget=150)
    longest = max((trial for trial in run.trials() if trial.group == short.group), key=lambda trial: trial.seconds)
    assert run.finished and longest.status == "completed" and longest.seconds > 1.5 * short.seconds


def test_an_interruption_after_a_shortened_trial_can_be_resumed(automatic, inline):
    automatic(time_budget=50)
    record = json.loads((inline.folder / "run.json").read_text())
    record["automatic"]["backbones"][0]["steps"] -= 1  # As after a decision that stored no plan.
    (inline.folder / "run.json").write_text(json.dumps(record | {"finished": False}))
    assert automatic(time_budget=50).finished


def test_a_search_that_expects_nothing_more_says_that_it_has_converged(automatic, inline, clock):
    clock.prior = Prior({"level": 2}, {}, 0.1, 0.2, 0.3)
    assert list(logits(automatic(time_budget=100))) == ["n-grams"] and said(inline, "the search has converged")


def test_quick_members_that_were_cut_short_are_completed_when_there_is_time(automatic, clock, tmp_path, monkeypatch):
    def rows(run):
        return {member.info.name: member.info.setting["rows"] for member in run.all_members() if not member.info.trial}

    monkeypatch.setattr("tune_almen.tuning.strategies.automatic.work.ngram_rows_within", lambda *_: 500)
    clock.prior = replace(STUBBORN, means={"level": -6, "tuning": 9})
    train = write_reviews(tmp_path / "many.csv", 1500, seed=9)
    first = rows(automatic(train=train, time_budget=15))
    assert 400 <= first["bert-probe"] < 1500
    assert rows(automatic(train=train, time_budget=40)) == {"n-grams": 1500, "bert-probe": 1500}


def test_a_large_test_file_does_not_starve_training(automatic, inline, tmp_path):
    run = automatic(time_budget=40, test=write_reviews(tmp_path / "large.csv", 4000, seed=9))
    assert said(inline, "comes on top of the budget") and run.finished
    assert any(member.info.backbone and len(member.logits("test").ids) == 4000 for member in run.all_members())


def test_a_trial_is_judged_on_a_sample_of_dev_and_stored_with_all_of_it(inline, tmp_path):
    dev = write_reviews(tmp_path / "dev.csv", 450, seed=9)
    run = inline(dev=dev, sample_dev=True, learning_rates=[1e-2], epochs=1, evaluations=3)
    ((trial,), (member,)) = run.trials(), run.members()
    assert [(each.is_on_sample, each.saved) for each in trial.evaluations] == [(True, False)] * 2 + [(False, True)]
    assert len(member.logits("dev").ids) == 450 and member.info.dev_score == trial.evaluations[-1].score


def test_a_probe_that_fails_is_left_out_but_the_n_gram_model_may_not_fail(automatic, inline, tmp_path):
    inline.hook = lambda job, report: isinstance(job, EncoderJob) and "killed"
    assert list(logits(automatic(time_budget=12))) == ["n-grams"] and said(inline, "The search goes on without it")
    inline.hook = lambda job, report: isinstance(job, NgramJob) and "killed"
    with pytest.raises(WorkError, match="n-grams failed: its worker died 3 times"):
        automatic(time_budget=12, out=tmp_path / "other")


def test_the_n_gram_model_keeps_its_rows_if_a_fit_to_more_fails(automatic, inline, clock, tmp_path, monkeypatch):
    monkeypatch.setattr("tune_almen.tuning.strategies.automatic.work.ngram_rows_within", lambda *_: 500)
    clock.prior = replace(STUBBORN, means={"level": -6, "tuning": 9})
    inline.hook = lambda job, report: isinstance(job, NgramJob) and job.rows > 500 and "killed"
    run = automatic(train=write_reviews(tmp_path / "many.csv", 1500, seed=9), time_budget=40)
    assert run.finished and run.member("n-grams", "n-grams").info.setting["rows"] == 500
    assert sum("the n-gram model keeps its rows" in line for line in inline.said) == 1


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


def test_a_missing_encoder_is_skipped_and_a_needless_one_is_not_downloaded(
    automatic, inline, base, monkeypatch, tmp_path
):
    good, unused, missing = str(base["backbones"][0]), str(tmp_path / "unused"), str(tmp_path / "missing")
    encoders = [Candidate(missing, 1, 32, "one"), Candidate(good, 2, 32, "one"), Candidate(unused, 400, 32, "one")]
    monkeypatch.setattr(shortlist, "ENGLISH_READERS", [good])
    monkeypatch.setattr(shortlist, "for_language", lambda _: encoders)
    run = automatic(time_budget=40, candidates=None)
    assert {member.info.backbone for member in run.all_members()} == {"", good}
    assert sum(line.startswith("Warning") and missing in line for line in inline.said) == 1
    assert not said(inline, unused)


@pytest.mark.parametrize(("budget", "is_used"), [(40, True), (400, False)])
def test_the_shallow_encoder_is_used_only_if_no_other_fits(automatic, base, monkeypatch, tmp_path, budget, is_used):
    usual, shallow = str(base["backbones"][0]), str(tiny_backbone(tmp_path / "shallow"))
    monkeypatch.setattr(shortlist, "ENGLISH_READERS", [usual])
    monkeypatch.setattr(shortlist, "ENGLISH", 0)
    monkeypatch.setattr(shortlist, "for_language", lambda _: [Candidate(usual, 20, 32, "usual", can_freeze=False)])
    monkeypatch.setattr(shortlist, "SHALLOW", Candidate(shallow, 2, 32, "shallow"))
    run = automatic(time_budget=budget, candidates=None, dev=write_reviews(tmp_path / "dev.csv", 400, seed=9))
    assert (shallow in {member.info.backbone for member in run.all_members()}) == is_used


def test_a_dry_run_tells_the_decisions_and_writes_nothing(base, tmp_path):
    facts = plan(out=tmp_path / "run", train=base["train"], candidates=base["backbones"], estimate=True)
    assert (facts["kind"], facts["folds"], facts["estimated_seconds"]) == ("classification", 5, 180)
    assert "Fine-tune" in facts["automatic"]["reasons"][-1]
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "encoders"),
    [
        (
            "My new card has not arrived, and I would like to know when it will be delivered.",
            shortlist.ENGLISH_ENCODERS,
        ),
        ("Meine neue Karte ist noch nicht angekommen, wann wird sie geliefert?", shortlist.MULTILINGUAL_ENCODERS),
        ("我的新卡还没有寄到。请问什么时候可以收到", shortlist.MULTILINGUAL_ENCODERS),
    ],
)
def test_the_tokenizer_tells_the_language(text, encoders):
    share = shortlist.whole_word_share([text], AutoTokenizer.from_pretrained(shortlist.ENGLISH_READERS[0]))
    assert tuple(shortlist.for_language(share)) == encoders


def test_repeating_a_finished_search_mends_the_hashes_of_its_rows(automatic):
    file = automatic(time_budget=15).seen_file
    whole = file.read_bytes()
    file.write_bytes(b"damaged")
    automatic(time_budget=15)
    assert file.read_bytes() == whole
