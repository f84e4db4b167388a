from contextlib import nullcontext

import pytest
import torch

from tests.searches import write_splits
from tests.tiny_models import tiny_backbone
from tune_almen.search import search
from tune_almen.tuning.execution.worker import reports


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    """The options of a search that takes about a second."""
    folder = tmp_path_factory.mktemp("inputs")
    return {
        **write_splits(folder),
        "backbones": [tiny_backbone(folder / "bert")],
        "learning_rates": [3e-3, 1e-3, 1e-2],
        "max_lengths": [32],
        "epochs": 3,
        "max_concurrent": 1,
        "cpus_per_trial": 1,
    }


@pytest.fixture(scope="session")
def roberta(tmp_path_factory):
    return tiny_backbone(tmp_path_factory.mktemp("models") / "roberta", "roberta")


@pytest.fixture
def inline(monkeypatch, base, tmp_path):
    """A real search whose jobs run in this process, which saves the seconds that Ray takes to start.

    `inline.jobs` lists the jobs, `inline.said` the messages, and `inline.hook` sees each report before the driver.
    If the hook returns a cause, the worker counts as having died of it.
    """

    def run_jobs(dispatcher, job, shared, allocation, *, tick, **_):
        while job is not None:
            run.jobs.append(job)
            for report in reports(job, shared):
                if death := run.hook(job, report):
                    dispatcher.on_death(job, death, out_of_memory=death == "out of memory")
                    break
                if not dispatcher.on_report(job, report):
                    break
            tick()
            job = dispatcher.next_job()

    def run(space=None, out=tmp_path / "run", **options):
        run.jobs, run.said = [], []
        return search(space, out=out, notify=run.said.append, **base | options)

    run.hook = lambda job, report: None
    run.folder = tmp_path / "run"
    monkeypatch.setattr("tune_almen.tuning.execution.tune_loop.run_jobs", run_jobs)
    monkeypatch.setattr("tune_almen.tuning.pipeline.local_ray", lambda *_: nullcontext())
    threads = torch.get_num_threads()
    yield run
    torch.set_num_threads(threads)
