"""Where downloads and the local copies of stores are kept."""

import os
from pathlib import Path

from almen_runtime.paths import user_path


def cache_folder() -> Path:
    import pooch

    return user_path(os.environ.get("TUNE_ALMEN_CACHE") or pooch.os_cache("tune-almen")).resolve()
