from tests.tune_almen.tuning.conftest import base, inline  # noqa: F401
from tests.tune_almen.tuning.test_automatic import clock  # noqa: F401
