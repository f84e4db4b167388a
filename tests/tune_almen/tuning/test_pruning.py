from types import SimpleNamespace

import pytest

from almen_runtime.errors import WorkError
from tune_almen.metrics import METRICS
from tune_almen.store.trials import Evaluation, Trial
from tune_almen.training.finetuner import Diverged, FineTuner
from tune_almen.tuning.scheduling.pruning import Pruner


def pruner(rungs=(2, 6), earlier=(), metric="accuracy"):
    options = SimpleNamespace(rungs=list(rungs), evaluation_count=10, search=SimpleNamespace(reduction_factor=3))
    return Pruner(options, METRICS[metric], list(earlier))


def play(judge, name, scores, loss=0.5, at_chance=False):
    """The trial, with the evaluations that it was allowed."""
    trial = Trial(name, "group", "backbone", 1, {}, 10)
    for number, score in enumerate(scores, 1):
        trial.evaluations.append(Evaluation(number, number, score, loss, at_chance))
        if judge.reason_to_stop(trial):
            break
    return trial


def test_trials_stop_only_at_rungs():
    judge = pruner()
    assert len(play(judge, "first", [0.8] * 10).evaluations) == 10
    assert len(play(judge, "worse", [0.1] * 10).evaluations) == 2
    assert len(play(judge, "fading", [0.9, 0.9] + [0.1] * 8).evaluations) == 6


@pytest.mark.parametrize(("loss", "evaluations"), [(0.501, 2), (0.499, 10)])
def test_the_loss_breaks_a_tie(loss, evaluations):
    judge = pruner()
    play(judge, "first", [0.8] * 10, loss=0.5)
    assert len(play(judge, "tied", [0.8] * 10, loss=loss).evaluations) == evaluations


def test_the_loss_never_outweighs_the_metric():
    judge = pruner()
    play(judge, "first", [0.8] * 10, loss=0.01)
    assert len(play(judge, "one row better", [0.800001] * 10, loss=30).evaluations) == 10


def test_a_lower_log_loss_is_better():
    judge = pruner(metric="log-loss")
    play(judge, "first", [0.4] * 10)
    assert len(play(judge, "higher", [0.6] * 10).evaluations) == 2


@pytest.mark.parametrize(("status", "evaluations"), [("completed", 2), ("diverged", 10)])
def test_rungs_are_rebuilt_from_the_records_of_trials_that_can_win(status, evaluations):
    first = play(pruner(), "first", [0.8] * 10)
    first.status = status
    assert len(play(pruner(earlier=[first]), "worse", [0.7] * 10).evaluations) == evaluations


def test_a_first_trial_that_stays_at_chance_is_stopped():
    assert len(play(pruner(), "first", [0.5] * 10, at_chance=True).evaluations) == 4


def test_each_group_has_its_own_rungs_and_a_fully_trained_trial(inline, base, roberta):
    run = inline(backbones=[*base["backbones"], roberta], seeds=[1, 2], learning_rates=[3e-3, 1e-2, 0.3, 1])
    for member in run.members():
        statuses = [trial.status for trial in run.trials() if trial.group == member.info.name]
        assert {"completed", "pruned"} <= set(statuses)
    assert len(run.members()) == 4


def test_no_trial_is_pruned_during_its_warm_up(inline):
    trials = inline(warmup=[0.4], learning_rates=[3e-3, 0.3, 1]).trials()
    assert min(trial.step for trial in trials) == 15
    assert all(trial.total_steps == 30 for trial in trials)


def test_without_a_scheduler_every_trial_completes(inline):
    assert {trial.status for trial in inline(scheduler="none", learning_rates=[3e-3, 1e-9, 1]).trials()} == {
        "completed"
    }


def test_later_seeds_try_the_best_of_earlier_ones_first(inline):
    trials = inline(seeds=[1, 2], learning_rates=[1e-5, 3e-3, 1e-4], scheduler="none").trials()
    rates = [trial.setting["learning_rate"] for trial in trials]
    assert rates[:3] == [1e-4, 1e-5, 3e-3]
    assert rates[3] == 3e-3


def test_a_group_at_chance_still_trains_one_trial_to_its_end(inline, monkeypatch):
    monkeypatch.setattr("tune_almen.kinds.base.at_chance", lambda *_: True)
    first, *_, last = inline().trials()
    assert (first.status, last.status) == ("pruned", "completed")
    assert "stayed at chance" in first.reason
    assert any("rose above chance" in line for line in inline.said)


def test_a_trial_that_diverges_late_does_not_win(inline, monkeypatch):
    train = FineTuner.train

    def diverging(self, until_step, seconds):
        if self._recipe.learning_rate == 3e-3 and self.step >= 25:
            raise Diverged("the loss is not finite")
        return train(self, until_step, seconds)

    monkeypatch.setattr(FineTuner, "train", diverging)
    run = inline(learning_rates=[3e-3, 1e-6], scheduler="none")
    (member,), lost = run.members(), next(trial for trial in run.trials() if trial.status == "diverged")
    assert max(each.score for each in lost.evaluations) > member.info.dev_score
    assert member.info.setting["learning_rate"] == 1e-6


def test_a_group_whose_trials_all_diverge_fails_the_search(inline):
    with pytest.raises(
        WorkError, match=r"bert-seed1 has no usable result.*diverged.*not finite.*lower learning rate\.\n"
    ):
        inline(learning_rates=[1e30], max_grad_norm=0)
