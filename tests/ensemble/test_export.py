import re
import shutil

import numpy as np
import pandas as pd
import pytest

from almen_runtime.errors import InputError
from ensemble.export import export, main
from ensemble.predict import predict
from ensemble.record import Ensemble
from tests.ensemble.pools import quick_fit
from tests.ensemble.tiny_runs import plain_logits
from tune_almen.store.members import Member
from tune_almen.store.run import Run


@pytest.mark.parametrize("moved", ["classification", "choice"], indirect=True)
def test_an_export_holds_only_what_it_needs_and_outlives_its_run(moved, tmp_path, monkeypatch):
    fitted, _ = quick_fit(moved / "run", max_members=2, method="max")
    expected, test = predict(fitted, moved / "test.csv"), Run.open(moved / "run").split("test")
    logits = {member.info.name: member.logits("test").values for member in Run.open(moved / "run").members()}
    assert main([str(moved / "run"), "--out", str(moved / "export")]) == 0
    shutil.rmtree(moved / "run")
    folder = (moved / "export").rename(tmp_path / "elsewhere")

    pd.testing.assert_frame_equal(predict(folder, moved / "test.csv"), expected)
    members = [Member.open(path) for path in sorted(folder.glob("members/*"))]
    assert [member.info.name for member in members] == [member.name for member in fitted.needed] and len(members) == 2
    for member in members:
        plain = plain_logits(member.model_folder, test, fitted.task, member.info.setting["cleaning"])
        np.testing.assert_allclose(plain, logits[member.info.name], atol=1e-5)
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())

    card = (folder / "README.md").read_text()
    assert f"{100 * fitted.result.test:.1f}, 95% interval" in card
    monkeypatch.chdir(folder)
    example = {}
    exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1], example)
    assert example["logits"].shape == (2,)
    assert Ensemble.open(export(folder, tmp_path / "again")).methods == fitted.methods


def test_nothing_is_overwritten_or_left_half_done(moved):
    with pytest.raises(InputError, match="is not empty"):
        export(moved / "run", moved)
    exported = export(moved / "run", moved / "export")
    with pytest.raises(InputError, match="is an export"):
        quick_fit(moved / "run", out=exported.folder)
    shutil.rmtree(moved / "run/members/roberta/model")
    with pytest.raises(InputError, match="roberta has logits but no model"):
        export(moved / "run", moved / "second")
    assert sorted(path.name for path in moved.iterdir()) == ["export", "run", "test.csv"]
