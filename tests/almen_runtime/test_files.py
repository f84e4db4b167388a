import errno

import pytest

from almen_runtime.files.atomic import atomic_write


def test_a_failed_write_leaves_the_old_file_and_names_the_real_path(tmp_path):
    path = tmp_path / "result.json"
    path.write_text("old")
    with pytest.raises(OSError, match=r"result\.json") as raised, atomic_write(path) as partial:
        partial.write_text("half of the n")
        raise OSError(errno.ENOSPC, "full")
    assert raised.value.errno == errno.ENOSPC
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("result.json", "old")]
