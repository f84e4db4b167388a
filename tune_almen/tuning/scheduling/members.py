"""Which groups have a member, and the jobs that complete one: scoring it on test, and refitting it."""

from tune_almen.store.writer import RunWriter
from tune_almen.tuning.jobs import RefitJob, Report, ScoreJob
from tune_almen.tuning.planning.groups import Group


class GroupMembers:
    """A member changes only when a job of its group ends, so it is read then, and not for each decision."""

    def __init__(self, writer: RunWriter) -> None:
        self._writer, self._run = writer, writer.run
        self._with_member: set[str] = set()
        self.incomplete: set[str] = set()
        """Groups whose member is still to be scored on test, or refitted."""
        self.unscorable: dict[str, str] = {}
        """Groups whose member could not be scored on test or refitted, with the cause."""

    def read(self, group: Group) -> None:
        self.incomplete.discard(group.name)
        if (member := self._run.member(group.name)) is None:
            return
        self._with_member.add(group.name)
        lacks_refit = group.grid.search.refit and self._run.refit_of(member) is None
        if lacks_refit or not member.has_logits("test"):
            self.incomplete.add(group.name)

    def has(self, group: Group) -> bool:
        return group.name in self._with_member

    def closing_job(self, group: Group) -> ScoreJob | RefitJob | None:
        """What is left to do for the member of a group that trains no more. After that, unwanted weights go."""
        member = self._run.member(group.name) if self.has(group) else None
        if member is None or group.name in self.unscorable:
            return None
        backbone, search = group.grid.backbone, group.grid.search
        if "test" in group.grid.data.ids and not member.has_logits("test"):
            return ScoreJob(group.name, backbone.tokenizer_digest)
        refit = self._run.refit_of(member)
        if search.refit and refit is None:
            return RefitJob(group.name, backbone.tokenizer_digest, backbone.folder)
        if not search.keep_weights:
            for each in filter(None, (member, refit)):
                self._writer.drop_weights(each)
        return None

    def record(self, job: ScoreJob | RefitJob, report: Report) -> None:
        if cause := report.failure or report.diverged:
            work = "scored on test" if isinstance(job, ScoreJob) else "refitted"
            self.unscorable[job.group] = f"{work}: {cause}"
        elif isinstance(job, RefitJob) and not report.goes_on:
            self._writer.adopt(job.name)
