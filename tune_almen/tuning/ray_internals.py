"""All that we use of Ray beyond its public API, which is why its version is bounded.

`test_ray_internals.py` fails when Ray changes any of it.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)  # It raises AttributeError if Ray has dropped the name.
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def no_dashboard_process() -> AbstractContextManager[None]:
    """`include_dashboard=False` only hides its pages. The process still starts, and asks cloud metadata addresses."""
    return _replaced(import_module("ray._private.node").Node, "start_api_server", lambda *_, **__: None)


def network_address_allowed(is_allowed: bool) -> AbstractContextManager[None]:
    """Ray reads the variable for this once, at its import, which may be past."""
    return _replaced(import_module("ray._private.ray_constants"), "ENABLE_RAY_CLUSTER", is_allowed)


def init_arguments(folder: Path, preload: str) -> dict[str, Any]:
    """For `ray.init`: where it keeps its files, and any module that its idle processes are to import."""
    # Ray would end such a process as idle, just as a trial reserves its CPU.
    settings = {"preload_python_modules": [preload], "kill_idle_workers_interval_ms": 0} if preload else {}
    return {"_temp_dir": str(folder), "_system_config": settings}


@contextmanager
def trials_in_running_processes() -> Iterator[None]:
    """Tune hands some variables to each trial. For that Ray starts new processes, and wastes those that it has."""
    class_cache = import_module("ray.tune.execution.class_cache")
    with _replaced(class_cache, "DEFAULT_ENV_VARS", {}), _replaced(class_cache, "ENV_VARS_TO_PROPAGATE", ()):
        yield


def actor_of(trial: Any) -> Any:
    """The handle of the actor that runs one of Tune's trials."""
    return trial.temporary_state.ray_actor


def stop_actors(tune_controller: Any) -> None:
    """Tune does so by itself only when its loop ends without an exception."""
    tune_controller.cleanup()
