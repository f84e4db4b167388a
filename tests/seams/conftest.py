from tests.tune_almen.tuning.conftest import base, inline  # noqa: F401
