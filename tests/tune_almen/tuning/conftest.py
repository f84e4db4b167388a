import itertools
import uuid
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch

from tests.local_store import LocalStore
from tests.searches import outcome, write_splits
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


@contextmanager
def _jobs_in_this_process(watcher):
    def run_jobs(dispatcher, job, shared, capacity, *, tick, **_):
        while job is not None:
            watcher.jobs.append(job)
            for report in reports(job, shared):
                if death := watcher.hook(job, report):
                    dispatcher.on_death(job, death, out_of_memory=death == "out of memory")
                    break
                if not dispatcher.on_report(job, report):
                    break
            tick()
            job = dispatcher.next_job()

    threads = torch.get_num_threads()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tune_almen.tuning.execution.tune_loop.run_jobs", run_jobs)
        patch.setattr("tune_almen.tuning.execution.private_ray.local_ray", lambda *_: nullcontext())
        yield
    torch.set_num_threads(threads)


@pytest.fixture
def inline(monkeypatch, base, tmp_path):
    """A real search whose jobs run in this process, which saves the seconds that Ray takes to start.

    `inline.jobs` lists the jobs, `inline.said` the messages, and `inline.hook` sees each report before the driver.
    If the hook returns a cause, the worker counts as having died of it.
    """

    def run(space=None, out=tmp_path / "run", **options):
        run.jobs, run.said = [], []
        return search(space, out=out, notify=run.said.append, **base | options)

    run.hook = lambda job, report: None
    run.folder = tmp_path / "run"
    with _jobs_in_this_process(run):
        yield run
        monkeypatch.undo()  # A test may have patched the same names again.


@pytest.fixture(scope="session")
def calm(base, tmp_path_factory):
    """The outcome of an undisturbed search with these options. Each is run once, for all the tests that ask."""
    known = {}

    def outcome_of(**options):
        if (key := repr(sorted(options.items()))) not in known:
            with _jobs_in_this_process(SimpleNamespace(jobs=[], hook=lambda job, report: None)):
                known[key] = outcome(search(out=tmp_path_factory.mktemp("calm"), notify=print, **base | options))
        return known[key]

    return outcome_of


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    server = LocalStore(tmp_path_factory.mktemp("store"))
    yield server
    server.stop()


@pytest.fixture
def address(store, monkeypatch, tmp_path):
    """A place of its own in the store, which this process and its children are set to use."""
    for name, value in store.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("TUNE_ALMEN_CACHE", str(tmp_path / "machine-first"))
    return f"s3://bucket/{uuid.uuid4().hex[:8]}"


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Each call moves to another one, or back to the one that it names."""
    numbers = itertools.count()

    def move(name=None):
        monkeypatch.setenv("TUNE_ALMEN_CACHE", str(tmp_path / f"machine-{name or next(numbers)}"))

    move("first")
    return move


@pytest.fixture
def brisk(monkeypatch):
    monkeypatch.setattr("tune_almen.store.remote.publisher.UPLOAD_SECONDS", 0.05)
    monkeypatch.setattr("tune_almen.store.remote.lease.RENEWAL_SECONDS", 0.2)
    monkeypatch.setattr("tune_almen.store.remote.lease.LAPSE_SECONDS", 2.5)
