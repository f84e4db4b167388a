"""Ray imports this in each of its processes that may become a worker, before any job is known."""

import os

# Ray would set this for a trial, which is too late for the libraries' pools. A worker sets torch's threads itself.
os.environ.setdefault("OMP_NUM_THREADS", "1")

from tune_almen.tuning.execution.trainable import import_reports

import_reports()
