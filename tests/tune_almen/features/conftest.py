from tests.tune_almen.leaks.conftest import load  # noqa: F401
from tests.tune_almen.tuning.conftest import base, inline  # noqa: F401
from tests.tune_almen.tuning.test_automatic import automatic, clock  # noqa: F401
