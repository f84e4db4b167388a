from tests.tune_almen.data.conftest import load, said, write  # noqa: F401
