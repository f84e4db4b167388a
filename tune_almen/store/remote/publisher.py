"""A search whose run is in a store. It works on the local copy, and threads keep the store a few seconds behind it."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from almen_runtime.command import Notify
from almen_runtime.errors import InputError, WorkError
from almen_runtime.wording import duration
from tune_almen.store.remote import lease
from tune_almen.store.remote.bucket import Bucket
from tune_almen.store.remote.client import StoreError
from tune_almen.store.remote.lease import Lease, LeaseLost
from tune_almen.store.remote.manifests import view
from tune_almen.store.remote.mirror import SEARCH, Mirror, is_of_search
from tune_almen.store.remote.places import check_output

UPLOAD_SECONDS = 5.0
"""Between the end of one commit and the start of the next."""
PATIENCE_SECONDS = 300.0
"""How long a search that has ended waits for a store that is away."""


def copy_of_run(address: str) -> Path:
    """As far as planning needs it. A folder that is no run keeps its files in the store, and is refused."""
    check_output(bucket := Bucket(address))
    if bucket.find():
        raise InputError(f"{bucket.address} is a file. Give --out a new or empty folder.")
    mirror = Mirror(bucket)
    mirror.pull(lambda name: is_of_search(name) and not name.startswith(("work/", "tensorboard/", "tune/")))
    if not (mirror.folder / "run.json").exists():
        listed = [name for name in view(bucket)[0] if not name.startswith(".")]
        if listed and "run.json" not in listed:  # Another search may just have made a run.
            raise InputError(
                f"{bucket.address} is not a run, and holds other files ({min(listed)}). "
                "Give --out a new or empty folder."
            )
    return mirror.folder


class Publisher:
    def __init__(self, mirror: Mirror, held: Lease) -> None:
        self._mirror, self._lease = mirror, held
        self._lost: LeaseLost | None = None
        self._news: deque[str] = deque()
        self._is_away = False

    def news(self) -> Iterator[str]:
        """For the search's own thread to say. It raises if the search must stop."""
        if self._lost:
            raise self._lost
        while self._news:
            yield self._news.popleft()

    @contextmanager
    def _repeating(self, work: Callable[[], None], seconds: float) -> Iterator[None]:
        stopped = threading.Event()

        def repeat() -> None:
            while not stopped.wait(seconds) and not self._lost:
                try:
                    work()
                except LeaseLost as lost:
                    self._lost = lost
                except (WorkError, InputError, OSError) as error:  # Credentials may expire, and be renewed.
                    if not self._is_away:
                        self._news.append(f"Warning: {error} The search goes on, and uploads its work when it can.")
                    self._is_away = True

        thread = threading.Thread(target=repeat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()

    def _push(self, *, settles: bool = False) -> None:
        self._mirror.push(SEARCH, is_of_search, settles=settles)
        if self._is_away:
            self._news.append(f"{self._mirror.bucket.address} is up to date again.")
        self._is_away = False

    def _push_the_rest(self, seconds: float, notify: Notify) -> None:
        deadline, has_said = time.monotonic() + seconds, False
        while True:
            try:
                return self._push(settles=True)
            except (StoreError, InputError) as error:
                if time.monotonic() >= deadline or isinstance(error, InputError):
                    raise WorkError(
                        f"{error} The latest work is kept on this machine. Run the same command here to upload it."
                    ) from None
                if not has_said:
                    notify(f"Warning: {error} Waiting up to {duration(seconds)} to upload the rest.")
                has_said = True
                time.sleep(1)

    @contextmanager
    def running(self, notify: Notify) -> Iterator[None]:
        uploading = f"Uploading the rest to {self._mirror.bucket.address}."
        with self._repeating(self._lease.renew, lease.RENEWAL_SECONDS):
            self._mirror.abort_uploads(SEARCH, is_of_search)  # A search that was taken for dead can finish none.
            self._mirror.pull(is_of_search, builds_on_it=True)
            try:
                with self._repeating(self._push, UPLOAD_SECONDS):
                    yield
            except KeyboardInterrupt:
                notify(uploading)
                try:
                    self._push_the_rest(0, notify)
                except WorkError as error:
                    notify(f"Warning: {error}")
                raise
            except Exception:
                with suppress(WorkError, OSError):  # The error that ended the search is the one to tell.
                    self._push_the_rest(0, notify)
                raise
            notify(uploading)
            self._push_the_rest(PATIENCE_SECONDS, notify)


@contextmanager
def publishing(address: str, notify: Notify) -> Iterator[Publisher]:
    """Hold a run for one search. Its copy is whole inside this, and all that is written there is uploaded."""
    mirror = Mirror(Bucket(address))
    with ExitStack() as stack:
        try:
            with mirror.lock:  # Readers try the other lock for a moment, while they hold this one.
                stack.enter_context(mirror.search_lock.acquire(timeout=0))
        except Timeout:
            raise InputError(
                f"Another search is running in {address}. Wait for it, stop it, or give another --out."
            ) from None
        held = Lease(address, mirror.claim_file, notify)
        mirror.bucket = Bucket(address, guard=held.guard)
        publisher = Publisher(mirror, held)
        try:
            with publisher.running(notify):
                yield publisher
        finally:
            with suppress(WorkError, InputError):  # It lapses by itself.
                held.release()
