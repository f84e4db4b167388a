"""What `make generate` writes is that of the declarations."""

import re

import pytest

from search_spaces.options import SearchOptions
from search_spaces.schema import OPTIONS, SETTINGS
from tools.generate import GENERATED, SETTINGS_PAGE


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.name)
def test_a_generated_file_is_not_stale(path):
    assert path.read_text(encoding="utf-8") == GENERATED[path](), "run `make generate`"


def test_every_setting_has_a_keyword_and_every_section_a_table():
    assert SearchOptions.__optional_keys__ == OPTIONS.keys()
    assert re.findall(r"<!-- settings: \[(\w*)", SETTINGS_PAGE.read_text(encoding="utf-8")) == list(SETTINGS)
