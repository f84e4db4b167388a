"""How fast a checkpoint travels between a worker and the driver's disk, with both ends on this machine.

python -m benchmarks.transfer
"""

import argparse
import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    megabytes = parser.parse_args().megabytes
    from tune_almen.tuning.execution.transfer import RelayedFiles, open_depot
    from tune_almen.tuning.local_ray import local_ray

    with tempfile.TemporaryDirectory() as folder, local_ray(1), ExitStack() as stack:
        files = RelayedFiles(stack.enter_context(open_depot(Path(folder, "run"))), Path(folder, "node"), stack)
        checkpoint = files.folder / "checkpoint"
        files.fetch(checkpoint)  # It waits for the actor to start.
        checkpoint.write_bytes(os.urandom(10**6) * megabytes)
        for name, move in {"To the driver": files.send, "To the worker": files.fetch}.items():
            began = time.perf_counter()
            move(checkpoint)
            print(f"{name}: {megabytes / (time.perf_counter() - began):.0f} MB/s")


if __name__ == "__main__":
    main()
