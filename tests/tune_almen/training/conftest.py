import functools

import pytest

from tests.tiny_models import tiny_backbone


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """Gives the folder of a family's tiny backbone, which tests must not change."""

    @functools.cache
    def write(family="bert", **settings):
        return str(tiny_backbone(tmp_path_factory.mktemp("backbone"), family, **settings))

    return write
