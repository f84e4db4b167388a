"""Backbones and data sets from the Hub, against a server of our own."""

import threading
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file
from transformers import AutoModel

from almen_runtime.errors import InputError
from tests.local_hub import LocalHub
from tests.tiny_models import tiny_backbone
from tune_almen.data.sources import local_source
from tune_almen.hub import _progress_lines
from tune_almen.search import plan

NAME = "acme/tiny"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with LocalHub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", server.url)
        monkeypatch.setattr("datasets.config.HF_ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)
        monkeypatch.delenv("HF_TOKEN", raising=False)
        server.first = server.publish(NAME, tiny_backbone(tmp_path / "first"), "v1")
        yield server
        server.shutdown()


@pytest.fixture
def planned(base, tmp_path):
    return lambda name: plan(**base | {"backbones": [name]}, out=tmp_path / "run", notify=lambda line: None)


def test_a_run_goes_on_with_the_revision_that_it_began_with_even_offline(hub, inline, tmp_path):
    options = {"backbones": [NAME], "learning_rates": [1e-2], "epochs": 1}
    assert inline(**options).record["revisions"] == {NAME: hub.first}
    assert any("model.safetensors" in line and "100%" in line for line in inline.said)
    second = hub.publish(NAME, tiny_backbone(tmp_path / "second", num_hidden_layers=1))
    assert inline(**options, out=tmp_path / "new").record["revisions"] == {NAME: second}

    hub.shutdown()
    hub.server_close()
    run = inline(**options, seeds=[1, 2])
    assert [AutoModel.from_pretrained(each.model_folder).config.num_hidden_layers for each in run.members()] == [2, 2]


def test_a_name_takes_a_revision(hub, inline, tmp_path):
    hub.publish(NAME, tiny_backbone(tmp_path / "second", num_hidden_layers=1))
    run = inline(backbones=[f"{NAME}@v1"], learning_rates=[1e-2], epochs=1)
    assert run.record["revisions"] == {f"{NAME}@v1": hub.first}
    assert [member.info.name for member in run.members()] == ["tiny-seed1"]


@pytest.mark.parametrize("form", ["bin", "shards"])
def test_weights_are_downloaded_once_and_not_by_a_dry_run(hub, inline, planned, tmp_path, form):
    folder = tmp_path / "first"
    if form == "bin":
        torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    else:
        AutoModel.from_pretrained(folder).save_pretrained(folder, max_shard_size="50KB")
    (folder / "model.safetensors").unlink(missing_ok=True)
    weights = sorted(path.name for path in folder.iterdir() if "model" in path.name)
    planned(NAME)
    assert not set(weights) & set(hub.downloads)
    inline(backbones=[NAME], learning_rates=[1e-2], epochs=1)
    assert sorted(file for file in hub.downloads if "model" in file) == weights
    assert len(list((tmp_path / "cache").glob("*/snapshots/*"))) == 1


def test_a_gated_model_needs_its_token(hub, planned, monkeypatch):
    hub.refusal = lambda token: None if token == "hf_mine" else (401, {"X-Error-Code": "GatedRepo"})
    with pytest.raises(InputError, match=r"acme/tiny.* is gated. Accept its terms .* HF_TOKEN"):
        planned(NAME)
    monkeypatch.setenv("HF_TOKEN", "hf_mine")
    assert planned(NAME)["trials"] == 3


@pytest.mark.parametrize(
    ("name", "status", "advice"),
    [
        (NAME, 429, "rate limit was reached.* Wait"),
        (NAME, 503, r"has a fault \(status 503\)"),
        ("acme/tinny", None, "nothing of that name. Check its spelling"),
        (f"{NAME}@v9", None, "no such revision"),
    ],
)
def test_each_refusal_gets_its_own_advice(hub, planned, name, status, advice):
    hub.refusal = lambda token: status and (status, {})
    with pytest.raises(InputError, match=advice):
        planned(name)


def test_a_data_set_gets_the_same_advice(hub):
    hub.refusal = lambda token: (429, {})
    with pytest.raises(InputError, match="rate limit was reached"):
        local_source("acme/reviews")


def test_being_offline_is_not_taken_for_a_wrong_name(hub, planned, monkeypatch):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(InputError, match=r"not in the cache, and the Hub cannot be reached.* offline"):
        planned(NAME)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="HF_HUB_OFFLINE turns downloads off"):
        planned(NAME)


@pytest.mark.parametrize("received", [(30, 50, 70, 80), (30, 50, 70, 130)], ids=["compressed", "sent twice"])
def test_the_progress_of_a_xet_download_only_rises_and_keeps_its_total(monkeypatch, received):
    xet = pytest.importorskip("huggingface_hub.utils._xet_progress_reporting")
    monkeypatch.setattr("tune_almen.hub._SECONDS_BETWEEN_LINES", -1)
    said, mb = [], 10**6
    bar = _progress_lines("weights", said.append)
    with xet.XetDownloadProgressReporter(reconstruction_desc="", total=100 * mb, log_level=0, tqdm_class=bar) as report:
        for written, transferred in zip((0, 20, 40, 100), received, strict=True):
            counts = {"total_bytes_completed": written * mb, "total_transfer_bytes_completed": transferred * mb}
            rates = {"total_bytes_completion_rate": None, "total_transfer_bytes_completion_rate": None}
            report.update_progress(SimpleNamespace(total_bytes=100 * mb, **counts, **rates))
    assert said == [f"  weights: {done}.0 of 100.0 MB ({done}%)" for done in (30, 50, 70, 100)]
