import errno
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors import SafetensorError

from almen_runtime.errors import InputError
from tests.tune_almen.training.samples import keyword_rows, random_rows, tuner
from tune_almen.training.checkpoints import os_errors

RESUME = """
import sys
sys.modules.update(ray=None, datasets=None, pydantic=None)
import almen_runtime.readout.encoded, tune_almen.training.recipe
assert "torch" not in sys.modules
import numpy as np
from tests.tune_almen.training.samples import keyword_rows, random_rows, tuner
trial = tuner(sys.argv[1], keyword_rows(choice=True), 1)
trial.load_checkpoint(sys.argv[2])
trial.train(8)
np.save(sys.argv[3], trial.logits(random_rows([9, 12], [2], ids=(0, 200))))
"""


def test_a_new_process_without_ray_goes_on_to_the_same_bits(backbone, tmp_path):
    trial = tuner(backbone("deberta-v2"), keyword_rows(choice=True), 1)
    trial.train(4)
    trial.save_checkpoint(tmp_path / "state")
    assert [path.name for path in tmp_path.iterdir()] == ["state"]
    trial.train(8)
    command = [sys.executable, "-c", RESUME, backbone("deberta-v2"), tmp_path / "state", tmp_path / "logits.npy"]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[3])
    expected = trial.logits(random_rows([9, 12], [2], ids=(0, 200)))
    np.testing.assert_array_equal(np.load(tmp_path / "logits.npy"), expected)


@pytest.mark.parametrize("settings", [{"forward": "stock"}, {"precision": "fp16"}, {"layer_decay": 0.8}], ids=str)
def test_a_checkpoint_holds_the_whole_state(backbone, tmp_path, settings):
    data = keyword_rows()
    first, second = (tuner(backbone("albert"), data, **settings) for _ in "ab")
    first.train(4)
    first.save_checkpoint(tmp_path / "state")
    second.load_checkpoint(tmp_path / "state")
    (tmp_path / "state").write_bytes(b"")
    assert second._scaler.state_dict() == first._scaler.state_dict()
    assert second.train(8) == first.train(8)
    np.testing.assert_array_equal(second.logits(data), first.logits(data))


def test_a_damaged_or_foreign_checkpoint_is_refused_and_changes_nothing(backbone, tmp_path):
    data, path = keyword_rows(), tmp_path / "state"
    trial, foreign = tuner(backbone(), data), tuner(backbone(), data, 3)
    before = trial.logits(data)
    foreign.train(3)
    foreign.save_checkpoint(path)
    with pytest.raises(InputError, match="another model"):
        trial.load_checkpoint(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        trial.load_checkpoint(path)
    assert trial.step == 0
    np.testing.assert_array_equal(trial.logits(data), before)


@pytest.mark.parametrize("save", ["save_checkpoint", "save_model"])
def test_a_failed_write_is_an_os_error_and_training_goes_on(backbone, tmp_path, save):
    data = keyword_rows()
    trial = tuner(backbone(), data)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(OSError) as raised:
            getattr(trial, save)(tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG
    assert trial.train(4) == tuner(backbone(), data).train(4)


def test_other_errors_of_safetensors_are_not_taken_for_a_full_disk(tmp_path):
    with pytest.raises(SafetensorError), os_errors(tmp_path):
        raise SafetensorError("invalid shape")
