import pytest

from tune_almen.training.finetuner import FineTuner
from tune_almen.tuning.execution import private_ray
from tune_almen.tuning.strategies import base as strategies

BEGAN = 1e9
LONG = {"seeds": [1, 2, 3], "epochs": 8, "learning_rates": [1e-2, 3e-3]}


@pytest.fixture
def now(monkeypatch):
    """A clock that runs on steps, one second each, so that the machine's speed does not matter."""
    now, train = [BEGAN], FineTuner.train

    def slow(self, *arguments, **keywords):
        before, progress = self.step, train(self, *arguments, **keywords)
        now[0] += progress.step - before
        return progress

    monkeypatch.setattr("time.time", lambda: now[0])
    monkeypatch.setattr(FineTuner, "train", slow)
    return now


@pytest.mark.parametrize("options", [{}, {"first_seed_only": True}])
def test_a_time_budget_is_shared_so_that_every_group_has_a_member(inline, now, options):
    run = inline(**LONG, time_budget="2m", **options)
    assert 100 <= now[0] - BEGAN <= 120
    assert [member.has_logits("test") for member in run.members()] == [True] * 3
    assert all(trial.step >= 30 for trial in run.trials()[:3])
    assert not run.finished
    assert inline(**LONG, **options).finished


def test_starting_ray_is_not_charged_to_the_first_group(inline, now, monkeypatch):
    start = private_ray.local_ray

    def slow_start(*arguments):
        now[0] += 40
        return start(*arguments)

    monkeypatch.setattr(private_ray, "local_ray", slow_start)
    steps = [trial.step for trial in inline(**LONG, time_budget="2m").trials()[:3]]
    assert min(steps) >= 20


def test_the_first_seed_leaves_time_for_those_that_wait_for_it(inline, now, monkeypatch):
    """With a worker for each group, the later seeds still cannot start before the first has a member."""
    budget = strategies.Budget
    monkeypatch.setattr(strategies, "Budget", lambda began, seconds, at_once: budget(began, seconds, 2))
    run = inline(**LONG | {"seeds": [1, 2]}, first_seed_only=True, time_budget="80s")
    assert all(trial.step >= 30 for trial in run.trials()[:2])
    assert len(run.members()) == 2


def test_the_groups_take_turns_across_commands(inline, now):
    options = {"seeds": [1, 2], "epochs": 4, "learning_rates": [1e-2, 3e-3, 1e-3], "scheduler": "none"}
    for _ in range(4):
        trials = inline(**options, time_budget="30s").trials()
    assert {trial.seed for trial in trials if trial.status == "completed"} == {1, 2}


def test_a_budget_that_ends_before_any_trial_still_leaves_a_model(inline, now, monkeypatch):
    monkeypatch.setattr(private_ray.PrivateRay, "start", lambda *_: now.insert(0, now[0] + 100) or 1)
    monkeypatch.setattr("tune_almen.tuning.execution.tune_loop.run_jobs", lambda *_, **__: None)  # As at a hard stop.
    run = inline(**LONG, time_budget="1m")
    assert [member.info.name for member in run.all_members()] == ["n-grams"] and not run.finished
    assert "the time budget ended before bert-seed1 had a result" in "".join(inline.said)
