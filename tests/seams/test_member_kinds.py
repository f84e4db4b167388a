"""A new kind of member goes through fit, predict and export with nothing but its own definition."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from almen_runtime.errors import InputError
from ensemble.display.summary import summary
from ensemble.export import export
from ensemble.fit import fit
from ensemble.members.base import MemberKind
from ensemble.members.kinds import MEMBER_KINDS
from ensemble.members.pool import MemberOutputs
from ensemble.predict import predict
from ensemble.record import Origin
from tune_almen.store.ensembles import EnsembleFolder
from tune_almen.store.members import Logits


class KeywordModel:
    """It counts each label's keyword."""

    device = "cpu"

    def __init__(self, path, task, name):
        self.path, self.task, self.name = path, task, name

    def load(self, device, notify):
        return self

    def logits(self, rows, progress):
        words = json.loads(self.path.read_text())
        return np.array([[text.count(word) for word in words] for (text,) in rows.texts], dtype=float)

    def close(self):
        pass

    def export(self, folder):
        folder.member_folder(self.name).mkdir(parents=True)
        shutil.copy(self.path, folder.member_folder(self.name))

    def export_onnx(self, folder, precision):
        raise InputError("Keywords have no graph.")

    def size(self):
        return self.path.stat().st_size

    def card_cells(self):
        return {"keywords": self.path.read_text()}

    def plain_checkpoint(self):
        return None


class Keywords(MemberKind):
    name = "keywords"

    def in_run(self, run):
        model, splits = KeywordModel(run.folder / "keywords.json", run.task, ""), {}
        for name in ("dev", "test"):
            rows = run.split(name)
            splits[name] = Logits(rows.ids, rows.labels, model.logits(rows, None))
        return [MemberOutputs(Origin(name="counts", kind=self.name, flops_per_row=2e6), splits)]

    def model(self, ensemble, origin):
        run = ensemble.run_of(origin)
        folder = run.folder if run else EnsembleFolder(ensemble.folder).member_folder(origin.name)
        return KeywordModel(folder / "keywords.json", ensemble.task, origin.name)


def test_a_new_kind_beside_a_fine_tuned_member(inline, base, tmp_path, monkeypatch):
    monkeypatch.setitem(MEMBER_KINDS, "keywords", Keywords())
    run = inline(learning_rates=[1e-2])
    (run.folder / "keywords.json").write_text('["bad", "good"]')
    fitted = fit(run, method="mean", folds=2, repeats=1)
    assert [(member.name, member.kind) for member in fitted.needed] == [
        ("bert-seed1", "fine-tuned"),
        ("counts", "keywords"),
    ]
    assert "0.002" in summary(fitted)

    stored = pd.read_csv(fitted.folder / "test_predictions.csv")
    pd.testing.assert_frame_equal(predict(run, base["test"])[stored.columns], stored, atol=1e-4)
    exported = export(fitted, tmp_path / "export")
    shutil.rmtree(run.folder)
    pd.testing.assert_frame_equal(predict(exported, base["test"])[stored.columns], stored, atol=1e-4)
    card = (exported.folder / "README.md").read_text()
    assert "| keywords |" in card and "members/bert-seed1/model" in card


def test_a_fine_tuned_members_cost_is_that_of_its_layers_on_an_average_dev_row(inline):
    run = inline(learning_rates=[1e-2], epochs=1)
    tokens = np.mean([len(text.split()) + 2 for (text,) in run.split("dev").texts])
    (member,) = fit(run, folds=2, repeats=1).members
    assert member.flops_per_row == pytest.approx(2 * 12 * 32**2 * 2 * tokens)
