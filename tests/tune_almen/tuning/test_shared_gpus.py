"""Trials that share a card, on simulated machines and with a simulated lack of memory."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from ray import tune

from almen_runtime.errors import WorkError
from search_spaces.schema import Resources
from tests.searches import outcome, thorough
from tests.tune_almen.tuning.test_automatic import automatic, clock  # noqa: F401
from tests.tune_almen.tuning.test_hardware import GB, LARGE, SMALL, shares
from tune_almen.search import search
from tune_almen.training.finetuner import FineTuner
from tune_almen.training.gpus import Gpus
from tune_almen.tuning.execution import worker
from tune_almen.tuning.execution.trainable import Worker
from tune_almen.tuning.jobs import Report, TrainJob
from tune_almen.tuning.local_ray import local_ray
from tune_almen.tuning.planning.allocation import Footprint, allocate, fits_in_memory, is_shared
from tune_almen.tuning.planning.hardware import Machine

CARD = Machine(16, 1, 64 * GB, 16 * GB, device="cuda")
pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="the cards are simulated")


def test_trials_share_a_card_as_far_as_its_memory_allows():
    assert shares([CARD]) == (4, 2, 0.25)
    assert shares([CARD], LARGE) == (1, 2, 1)
    assert shares([replace(CARD, gpu_memory=24 * GB)], LARGE) == (2, 2, 0.5)
    assert shares([replace(CARD, gpu_memory=80 * GB, gpus=2)], LARGE) == (8, 2, 0.25)
    assert shares([replace(CARD, gpu_memory=80 * GB), CARD], LARGE) == (2, 2, 1)


def test_a_card_is_not_shared_where_that_would_not_help():
    assert shares([replace(CARD, gpus=4)], useful=5) == (4, 2, 1)
    assert shares([CARD], useful=3) == (2, 2, 0.5)
    assert shares([CARD], max_concurrent=1) == (1, 2, 1)
    assert shares([replace(CARD, cpus=2)]) == (2, 1, 0.5)
    for machine in ({"gpu_memory": None}, {"device": "mps"}, {"memory": 6 * GB}):
        assert shares([replace(CARD, **machine)]) == (1, 2, 1)


def test_an_encoder_that_is_chosen_later_may_have_the_whole_card():
    allocation = allocate([CARD], Resources(), {"": Footprint(0, 0)}, 100)
    assert [allocation.gpus_for(each) for each in (SMALL, Footprint(GB, 0), LARGE)] == [0.25, 0.5, 1]
    assert fits_in_memory([CARD], allocation, 15 * GB) and not fits_in_memory([CARD], allocation, 17 * GB)
    asked = allocate([CARD], Resources(gpus_per_trial=0.25), {"": Footprint(0, 0)}, 100)
    assert not fits_in_memory([CARD], asked, 5 * GB)


@pytest.fixture
def card(inline, monkeypatch):
    """Jobs run in this process. `card.given` lists each one's kind and share, and `card.share` is the present one."""

    def run_jobs(dispatcher, job, context, capacity, **_):
        while job is not None:
            card.share = dispatcher.shares.of(job)
            card.given.append((type(job).__name__, card.share))
            reports = worker.reports(job, replace(context, shares_gpu=is_shared(card.share)))
            while dispatcher.on_report(job, next(reports)):
                pass
            job = dispatcher.next_job()

    card = SimpleNamespace(given=[], share=0)
    monkeypatch.setattr("tune_almen.tuning.execution.tune_loop.run_jobs", run_jobs)
    monkeypatch.setattr("tune_almen.tuning.execution.private_ray.this_machine", lambda: CARD)
    return card


def run_out(monkeypatch, owner, name, when):
    inner = getattr(owner, name)

    def method(self, *arguments):
        if when(self):
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return inner(self, *arguments)

    monkeypatch.setattr(owner, name, method)


def test_jobs_that_run_out_of_memory_get_more_of_the_card_and_lose_nothing(card, inline, calm, monkeypatch):
    run_out(monkeypatch, FineTuner, "_gradient", lambda tuner: tuner.step >= 5 and card.share < 1)
    scoring = ("ScoreJob", 0.25)
    run_out(monkeypatch, worker.Member, "write_logits", lambda _: card.given[-1] == scoring)
    run = inline(max_concurrent=4, checkpoint_every=0.001)
    assert card.given == [*(("TrainJob", share) for share in (0.25, 0.5, 1, 1, 1)), scoring, ("ScoreJob", 0.5)]
    assert any("ran out of memory on a shared GPU, and is run again with 50% of a card" in x for x in inline.said)
    monkeypatch.undo()
    assert outcome(run) == calm()


def test_a_trial_that_does_not_fit_on_the_whole_card_fails(card, inline, monkeypatch):
    run_out(monkeypatch, FineTuner, "_gradient", lambda _: True)
    with pytest.raises(WorkError, match="one row at a time does not fit"):
        inline(learning_rates=[3e-3], gpus_per_trial=0.4)
    assert card.given == [("TrainJob", 0.4), ("TrainJob", 1)]


def test_a_worker_that_finds_the_card_full_does_not_settle_for_the_cpu(card, inline, monkeypatch):
    def tried(gpus):
        return Gpus(notes=("CUDA error: out of memory",) if card.share < 1 else ())

    monkeypatch.setattr("tune_almen.training.gpus._tried", tried)
    worker.tried_gpus.cache_clear()
    assert inline(learning_rates=[3e-3], epochs=1, gpus_per_trial=0.5).finished
    assert card.given[:2] == [("TrainJob", 0.5), ("TrainJob", 1)]


def test_an_automatic_search_fine_tunes_an_encoder_that_needs_the_whole_card(card, automatic, monkeypatch):  # noqa: F811
    monkeypatch.setattr("tune_almen.tuning.strategies.automatic.survey._COPIES_IN_MEMORY", 500)  # It comes to 8 GB.
    monkeypatch.setattr("tune_almen.tuning.scheduling.gpu_shares.footprint_of", lambda _: LARGE)
    assert automatic(time_budget=60, max_concurrent=None).trials()[0].status == "completed"
    assert all(share == (1 if kind == "TrainJob" else 0.25) for kind, share in card.given)


@thorough
def test_on_a_cluster_a_trial_that_ran_out_gets_more_of_the_card_than_the_others(base, roberta, tmp_path, monkeypatch):
    class Crowded(Worker):
        def reports(self, job, context):
            if isinstance(job, TrainJob) and "roberta" in job.name and context.shares_gpu:
                yield Report(0, failure="OutOfMemoryError", out_of_memory=True)
            yield from super().reports(job, context)

    class Watcher(tune.Callback):
        def on_trial_start(self, trials, trial, **_):
            running = {trial, *(each for each in trials if each.status == "RUNNING")}
            seen.append(sorted(each.placement_group_factory.required_resources["GPU"] for each in running))

    monkeypatch.setattr("tune_almen.tuning.execution.tune_loop.Worker", Crowded)
    monkeypatch.setattr("tune_almen.tuning.planning.cluster._gpu_memory", lambda: 16 * 10**9)
    monkeypatch.setattr("tune_almen.tuning.planning.allocation._SHARING_HOST_BYTES", 0)
    options = base | {"backbones": [*base["backbones"], roberta], "learning_rates": [3e-3, 1e-2], "max_concurrent": 2}
    seen, said = [], []
    with local_ray(2, 1):
        run = search(**options, out=tmp_path / "run", notify=said.append, callbacks=[Watcher()])
    assert "At once   2, with 1 CPU and 0.5 GPU each" in "".join(said)
    assert len(run.members()) == 2 and all(trial.status in ("completed", "pruned") for trial in run.trials())
    assert {0.5, 1} == set(itertools.chain(*seen)) and max(map(sum, seen)) == 1
