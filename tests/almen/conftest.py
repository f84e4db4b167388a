from tests.ensemble.conftest import _originals, moved  # noqa: F401
from tests.tune_almen.tuning.conftest import address, base, inline, store  # noqa: F401
