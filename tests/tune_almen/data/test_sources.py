import datasets
import pytest

from almen_runtime.errors import InputError
from almen_runtime.tables import read_table
from tune_almen.data.sources import local_source


@pytest.fixture
def splits():
    features = datasets.Features(
        {"sentence": datasets.Value("string"), "label": datasets.ClassLabel(names=["pos", "neg"])}
    )
    labels = {"train": [0, 1] * 5, "validation": [1, 0, 0], "test": [-1, -1]}
    return datasets.DatasetDict(
        {
            name: datasets.Dataset.from_dict(
                {"sentence": [f"{name} {n}" for n in range(len(own))], "label": own}, features
            )
            for name, own in labels.items()
        }
    )


@pytest.fixture
def hub(monkeypatch, splits):
    """Stands in for the Hub, and records what is asked of it."""
    asked = []

    def load_dataset(name, config=None, split=None):
        asked.append((name, config, split))
        if name != "owner/reviews":
            raise ConnectionError("no such data set")
        return splits[split] if split else splits

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    return asked


@pytest.mark.parametrize("form", ["folder", "hub", "memory"])
def test_a_data_set_brings_its_own_splits_and_class_names(load, splits, hub, tmp_path, form):
    splits.save_to_disk(tmp_path / "saved")
    sources = {
        "folder": {"train": tmp_path / "saved"},
        "hub": {"train": "owner/reviews"},
        "memory": {"tables": {"train": splits}},
    }
    task = load(**sources[form])
    assert [task.info.labels[label] for label in task.dev.labels] == ["neg", "pos", "pos"]
    assert (len(task.train), len(task.test), task.test.labels) == (10, 2, None)


def test_a_named_dev_file_replaces_the_data_sets_own(load, hub, write):
    assert load(train="owner/reviews", dev=write("sentence,label\na,pos\nb,neg\n")).dev.texts == [("a",), ("b",)]


def test_a_hub_name_takes_a_config_and_a_split(hub):
    assert len(local_source("owner/reviews:en:validation")) == 3
    assert len(local_source("owner/reviews::test")) == 2
    assert hub == [("owner/reviews", "en", "validation"), ("owner/reviews", None, "test")]
    with pytest.raises(InputError, match="has the splits 'train', 'validation', 'test'"):
        local_source("owner/reviews")
    with pytest.raises(InputError, match=r"no file owner/other.*no such data set"):
        local_source("owner/other")


@pytest.mark.parametrize("path", ["reviews.csv", "data/train.JSONL", "./reviews", "/no/such", "a b", ""])
def test_a_mistyped_path_never_reaches_the_hub(hub, path):
    with pytest.raises(InputError):
        read_table(local_source(path))
    assert hub == []


def test_a_selection_of_a_dataset_keeps_its_order(splits):
    assert read_table(splits["train"].select([3, 0])).column("sentence") == ["train 3", "train 0"]


@pytest.mark.parametrize("split", ["train[:10%]", "train[5:]+validation"])
def test_a_hub_split_may_be_a_slice(hub, splits, split):
    splits[split] = splits["validation"]
    assert len(local_source(f"owner/reviews::{split}")) == len(local_source(f"owner/reviews:{split}")) == 3
    assert hub == [("owner/reviews", None, split)] * 2
