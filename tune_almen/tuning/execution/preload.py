"""Ray imports this in each of its processes that may become a worker, before any job is known."""

from tune_almen.tuning.execution.trainable import import_reports

import_reports()
