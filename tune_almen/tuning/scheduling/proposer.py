"""What the dispatcher asks of a strategy while a search runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from tune_almen.store.trials import Trial
from tune_almen.tuning.jobs import QuickJob, Report
from tune_almen.tuning.scheduling.trial_queue import TrialQueue


@dataclass(frozen=True)
class Proposal:
    jobs: Sequence[QuickJob] = ()
    queue: TrialQueue | None = None
    """In place of the present one, with its trials and further ones."""


class Proposer:
    """The defaults suit a search whose work is all known at the start."""

    def propose(self, queue: TrialQueue) -> Proposal | None:
        """Asked when a worker is free, and nothing waits for it. Other jobs may be under way."""
        return None

    def on_quick_job(self, job: QuickJob, report: Report) -> bool:
        """Told when one has ended. Says whether the search can do without it, if it has failed."""
        return False

    def reason_to_stop(self, trial: Trial, queue: TrialQueue) -> str | None:
        """Asked after each evaluation but the last, beside the ASHA of the trial's own group."""
        return None
