"""The search command, which sends itself `kill -9` in the middle of replacing a member.

That moment lasts about a millisecond, too short to hit from outside. With DIE_AFTER=1 the old member has been moved
aside; with 2 the new one is also in its place.
"""

import os
import signal
import sys
from pathlib import Path

from tune_almen.search import main

if __name__ == "__main__":
    rename, renames = Path.rename, []

    def rename_then_die(self, target):
        rename(self, target)
        if renames or Path(target).parent.name == "replaced":
            renames.append(target)
        if len(renames) == int(os.environ["DIE_AFTER"]):
            os.kill(os.getpid(), signal.SIGKILL)

    Path.rename = rename_then_die
    sys.exit(main())
