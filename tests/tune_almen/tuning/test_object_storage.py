"""Runs and files in a real S3 server. A cache folder stands for a machine."""

import hashlib
import itertools
import json
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

from almen_runtime.errors import InputError, WorkError
from ensemble.fit import fit
from ensemble.fit import main as fit_command
from ensemble.predict import Predictor
from ensemble.record import Ensemble
from reports.page import report
from tests.searches import ROOT, outcome, wait_for
from tune_almen.search import plan, search
from tune_almen.store.remote import fetched, lease, publisher, uploading
from tune_almen.store.remote.bucket import Bucket
from tune_almen.store.remote.client import StoreError
from tune_almen.store.remote.lease import Lease
from tune_almen.store.remote.manifests import Committer, has_file, view
from tune_almen.store.remote.mirror import SEARCH, Mirror, home_of, is_of_search
from tune_almen.store.run import Run

OPTIONS = {"learning_rates": [1e-4, 3e-3], "scheduler": "none", "epochs": 2}


def on_disk(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".search.lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def committed(address, name):
    with suppress(KeyError, FileNotFoundError):
        return Bucket(address).read(view(Bucket(address))[0][name].name)
    return b""


def write(address, files):
    with uploading(address) as folder:
        shutil.rmtree(folder, ignore_errors=True)
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


def test_from_files_in_the_store_to_predictions_with_each_command_on_another_machine(
    inline, calm, base, store, address, machine, tmp_path, capsys
):
    inputs = {name: store.put(f"{address}-{name}.csv", base[name].read_bytes()) for name in ("train", "dev", "test")}
    write(f"{address}-models/bert", on_disk(base["backbones"][0]))
    run = inline(out=address, **OPTIONS, **inputs, backbones=[f"{address}-models/bert"])
    assert outcome(run.folder)[0] == calm(**OPTIONS)[0]
    assert store.contents(address) == on_disk(run.folder)
    assert not any(str(tmp_path) in line for line in inline.said)
    assert run.place == address

    machine()
    assert fit_command([address]) == 0
    assert f"are in {address}/ensemble\n" in capsys.readouterr().err
    assert not list((tmp_path / "machine-0").rglob("*.safetensors"))
    machine()
    answers = Predictor.load(f"{address}/ensemble").predict(base["test"])
    stored = pd.read_csv(fetched(f"{address}/ensemble/test_predictions.csv"))
    assert answers["probability_positive"].tolist() == pytest.approx(stored["probability_positive"].tolist(), abs=1e-4)
    copy = store.copy(address, tmp_path / "copied by another tool")
    assert Ensemble.open(copy).run_of(Ensemble.open(copy).members[0]).folder == copy

    machine()
    fit(address, out=f"{address}-fit")
    assert Ensemble.open(f"{address}-fit").runs[0].path == address
    assert "bert-seed1" in report(address).read_text()
    machine()
    inline(out=address, **OPTIONS | {"learning_rates": [1e-4, 3e-3, 1e-2]}, **inputs)
    assert [job.name for job in inline.jobs if "lr" in job.name] == ["bert-seed1-lr1e-2-len32"]
    assert {"report.html", "ensemble/ensemble.json"} <= store.contents(address).keys()
    machine("first")
    assert len(Run.open(address).trials()) == 3


def test_a_writer_that_dies_at_any_request_leaves_the_old_folder_or_the_new(store, address, machine, monkeypatch):
    old, new = {"a": b"1", "m/b": b"1", "gone/c": b"1"}, {"a": b"2", "m/b": b"2", "d": b"2"}
    seen = []
    for survived in itertools.count():
        machine("first")
        write(address, old)
        assert store.contents(address) == old
        requests = itertools.count()

        def mortal(request, requests=requests, survived=survived):
            def ask(*arguments, **keywords):
                if next(requests) >= survived:
                    raise KeyboardInterrupt
                return request(*arguments, **keywords)

            return ask

        with monkeypatch.context() as patch:
            for name in ("upload", "write", "delete"):
                patch.setattr(Bucket, name, mortal(getattr(Bucket, name)))
            try:
                write(address, new)
                break
            except KeyboardInterrupt:
                pass
        machine("reader")
        seen.append(on_disk(fetched(address)))
    assert seen == [old] * seen.count(old) + [new] * seen.count(new)
    assert min(seen.count(old), seen.count(new)) >= 4
    assert store.contents(address) == new


def test_a_reader_starts_over_when_the_folder_changes_under_it(store, address, machine, monkeypatch):
    write(address, {"a": b"1", "b": b"1"})
    download, once = Bucket.download, threading.Lock()

    def overtaken(self, stored, path):
        if once.acquire(blocking=False):
            machine("first")
            write(address, {"a": b"2", "b": b"2"})
        return download(self, stored, path)

    machine()
    monkeypatch.setattr(Bucket, "download", overtaken)
    assert on_disk(fetched(address)) == {"a": b"2", "b": b"2"}


def test_single_files(store, address, machine):
    for content in (b"one", b"two"):
        with uploading(f"{address}/rows.csv.gz") as path:
            assert path.exists() == (content == b"two")
            path.write_bytes(content)
        assert store.contents(address) == {"rows.csv.gz": content}
        assert fetched(f"{address}/rows.csv.gz").read_bytes() == content
    with pytest.raises(ZeroDivisionError), uploading(f"{address}/rows.csv.gz") as path:
        path.write_bytes(b"bad")
        raise ZeroDivisionError
    assert fetched(f"{address}/rows.csv.gz").read_bytes() == b"two"


def test_a_search_outlasts_a_store_that_is_away_and_uploads_later_what_it_could_not(
    inline, calm, store, address, machine, brisk, monkeypatch
):
    monkeypatch.setattr(publisher, "PATIENCE_SECONDS", 0)
    reports = itertools.count()

    def outages(job, report):
        if (number := next(reports)) == 0:
            wait_for(lambda: has_file(Bucket(address), "run.json"), pause=0.1)
            store.stop()
            time.sleep(2)
        elif number == 2:
            store.start()
            wait_for(lambda: b'"score"' in committed(address, f"trials/{job.name}.json"), pause=0.2)
        elif "lr" not in job.name:
            store.stop()

    inline.hook = outages
    try:
        with pytest.raises(WorkError, match=r"does not answer for s3://.*Run the same command here to upload it"):
            inline(out=address, **OPTIONS)
    finally:
        store.stop()
        store.start()
    assert any("The search goes on, and uploads its work when it can" in line for line in inline.said)
    inline(out=address, **OPTIONS)
    assert inline.jobs == []
    machine()
    assert outcome(address) == calm(**OPTIONS)


@pytest.mark.parametrize("earlier", ["nothing", "a finished search", "a run that was copied up"])
@pytest.mark.parametrize("lost_at", ["stage", "_sweep"], ids=["before the commit", "after the commit"])
def test_work_is_kept_wherever_the_store_went_away(store, address, machine, monkeypatch, earlier, lost_at):
    def run_search(content):
        with publisher.publishing(address, print):
            (folder := Mirror(Bucket(address)).folder).mkdir(exist_ok=True)
            if content:
                (folder / "run.json").write_bytes(content)

    def away(*_, **__):
        raise StoreError("The store does not answer.")

    if earlier == "a finished search":
        run_search(b"old")
    elif earlier != "nothing":
        store.put(f"{address}/run.json", b"old")
    with monkeypatch.context() as patch, pytest.raises(WorkError, match="The latest work is kept on this machine"):
        patch.setattr(publisher, "PATIENCE_SECONDS", 0)
        patch.setattr(Committer, lost_at, away)
        with publisher.publishing(address, print):
            (folder := Mirror(Bucket(address)).folder).mkdir(exist_ok=True)
            (folder / "run.json").write_bytes(b"new")
            with pytest.raises(StoreError):
                Mirror(Bucket(address)).push(SEARCH, is_of_search, settles=False)
            (folder / "trials.csv").write_bytes(b"hours of work")
            patch.setattr(Bucket, "listing", away)
    run_search(None)
    assert store.contents(address) == {"run.json": b"new", "trials.csv": b"hours of work"}


@pytest.mark.parametrize("change", ["searched elsewhere", "deleted"])
def test_work_that_was_not_uploaded_gives_way_to_a_later_change_in_the_store(store, address, machine, change):
    def run_search(content):
        with publisher.publishing(address, print):
            (Mirror(Bucket(address)).folder / "run.json").write_bytes(content)

    store.put(f"{address}/run.json", b"old")
    (killed := Mirror(Bucket(address))).pull(is_of_search, builds_on_it=True)
    (killed.folder / "trials.csv").write_bytes(b"never uploaded")
    if change == "deleted":
        store.delete(address)
    else:
        machine()
        run_search(b"newer")
        machine("first")
    killed.pull(is_of_search)
    assert on_disk(killed.folder) == ({} if change == "deleted" else {"run.json": b"newer"})


def test_a_second_search_is_refused_from_this_machine_and_from_another(inline, store, address, machine, brisk):
    with publisher.publishing(address, print):
        for name in ("first", "other"):
            machine(name)
            with pytest.raises(InputError, match=f"Another search is running in {address}"):
                inline(out=address, **OPTIONS)
    assert store.contents(address) == {}


def test_a_search_that_was_taken_for_dead_writes_no_more(inline, store, address, machine, brisk, monkeypatch, tmp_path):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 1000)
    taken = []

    def be_taken_over(job, report):
        while not taken:
            with suppress(InputError):  # An upload has just renewed the claim.
                Lease(address, tmp_path / "claim", print)
                taken.append(view(Bucket(address)))

    inline.hook = be_taken_over
    with pytest.raises(WorkError, match="Another search has taken over"):
        inline(out=address, **OPTIONS)
    assert "run.json" in taken[0][0]
    assert view(Bucket(address)) == taken[0]


def test_of_searches_that_start_together_at_most_one_gets_the_run(store, address, tmp_path, monkeypatch):
    together, write_claim, held = threading.Barrier(4), Lease._write, []
    monkeypatch.setattr(Lease, "_write", lambda self: (together.wait(20), write_claim(self)))

    def start(number):
        try:
            held.append(Lease(address, tmp_path / str(number), print))
        except InputError:
            held.append(None)

    threads = [threading.Thread(target=start, args=[number]) for number in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert len(held) == 4
    assert held.count(None) >= 3


def test_wrong_addresses_are_refused_with_the_mend(base, store, address, machine, monkeypatch):
    store.put(f"{address}/thesis.tex", b"years of work")
    store.put(f"{address}-run/run.json", b"{}")
    for options, message in [
        ({"out": address}, r"is not a run, and holds other files \(thesis.tex\)"),
        ({"out": f"{address}/thesis.tex"}, "is a file"),
        ({"out": f"{address}-run/members/x"}, "belongs to the run in"),
        ({"out": "s3://absent/run"}, "no such bucket"),
        ({"out": "s3://bucket"}, "s3://BUCKET/NAME"),
        ({"out": "s3://bucket/../run"}, "s3://BUCKET/NAME"),
        ({"out": "s3://key:secret@bucket/run"}, "takes no keys"),
        ({"out": Path(address)}, "not as a Path"),
        ({"out": f"{address}-new", "train": f"{address}/absent.csv"}, "absent.csv does not exist"),
    ]:
        with pytest.raises(InputError, match=message):
            plan(**base | options, notify=print)
    with pytest.raises(InputError, match=r"is a run\. Give --out another name"), uploading(f"{address}-run"):
        pass
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(InputError, match="Check the AWS credentials"):
        Run.open(address)
    assert store.contents(address) == {"thesis.tex": b"years of work"}


@pytest.mark.parametrize("names", [{"staged": ["../../outside"]}, {"files": {"../a": "a"}}, {"files": {"a": "../a"}}])
def test_a_manifest_cannot_lead_outside_the_folder(store, address, machine, names):
    store.put(f"{address}/.store/staged/files/1/0", b"text")
    store.put(f"{address}/.store/commits/files.json", json.dumps({"id": "1", **names}).encode())
    with pytest.raises(InputError, match=r"files\.json is damaged"):
        fetched(address)


@pytest.mark.parametrize("where", ["the same machine", "another machine"])
def test_a_search_of_6f92c68_that_died_within_a_commit_opens_and_goes_on(
    inline, store, address, machine, tmp_path, monkeypatch, where
):
    shutil.unpack_archive(ROOT / "tests/fixtures/bucket-6f92c68.zip", tmp_path / "left")
    address = f"{address}/interrupted"
    for name, content in on_disk(tmp_path / "left/bucket").items():
        store.put(f"{address}/{name}", content)
    monkeypatch.chdir(ROOT / "tests/fixtures/release-6f92c68")
    expected = on_disk("interrupted")
    if where == "the same machine":
        assert home_of(Bucket(address)).name == hashlib.sha256(f"{store.url} {address}".encode()).hexdigest()[:16]
        shutil.copytree(tmp_path / "left/cache", home_of(Bucket(address)))
        expected["search.log"] = b"never uploaded\n"
    assert [trial.ended for trial in Run.open(address).trials()] == [False]
    with publisher.publishing(address, print):
        pass
    assert store.contents(address) == expected
    assert not Bucket(address).listing(".store/staged")

    inline.jobs, said = [], []
    run = search(out=address, notify=said.append, **json.loads(Path("searches.json").read_text())["interrupted"])
    assert [trial.status for trial in run.trials()] == ["completed"]
    assert not any("checkpoint" in line for line in said)
    assert store.contents(address) == on_disk(run.folder)
