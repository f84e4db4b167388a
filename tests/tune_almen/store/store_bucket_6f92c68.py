"""Store what 6f92c68 leaves in a bucket, and in its machine's cache, when a search dies within a commit.

In a checkout of that commit, run `PYTHONPATH=. python THIS_FILE RUN ZIP`, where RUN is the run `interrupted` of
`tests/fixtures/release-6f92c68`. A stored fixture is never made again.
"""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import tests.conftest  # noqa: F401  It keeps the client on loopback.
from tests.local_store import LocalStore
from tune_almen.store.remote.bucket import Bucket, StoreError
from tune_almen.store.remote.mirror import SEARCH, Mirror, home_of, is_of_search

ADDRESS = "s3://bucket/interrupted"


def die_within_a_commit(run):
    mirror = Mirror(Bucket(ADDRESS))
    mirror.pull(is_of_search, builds_on_it=True)
    shutil.copytree(run, mirror.folder, ignore=shutil.ignore_patterns("work"))
    (mirror.folder / "trials" / "deleted.json").write_text("deleted by the second commit")
    next(mirror.folder.glob("trials/bert*")).write_text("replaced by the second commit")
    mirror.push(SEARCH, is_of_search, goes_on=True)

    (mirror.folder / "trials" / "deleted.json").unlink()
    shutil.copytree(run, mirror.folder, dirs_exist_ok=True)
    copy = Bucket.copy

    def copy_only_the_checkpoint(self, source, name, size):
        if "checkpoint" not in name:
            raise StoreError("It has died.")
        copy(self, source, name, size)

    Bucket.copy = copy_only_the_checkpoint
    with suppress(StoreError):
        mirror.push(SEARCH, is_of_search, goes_on=True)
    (mirror.folder / "search.log").write_text("never uploaded\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        store, kept = LocalStore(Path(scratch)), Path(scratch, "kept")
        try:
            os.environ |= store.environment | {"TUNE_ALMEN_CACHE": f"{scratch}/cache"}
            die_within_a_commit(sys.argv[1])
            for name in (bucket := Bucket(ADDRESS)).listing():
                (kept / "bucket" / name).parent.mkdir(parents=True, exist_ok=True)
                bucket.download(name, kept / "bucket" / name)
            shutil.copytree(home_of(bucket), kept / "cache", ignore=shutil.ignore_patterns("*.lock"))
            shutil.make_archive(sys.argv[2].removesuffix(".zip"), "zip", kept)
        finally:
            store.stop()
