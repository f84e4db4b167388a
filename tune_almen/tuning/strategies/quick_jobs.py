"""The jobs that make a space's quick members."""

from collections.abc import Iterator
from dataclasses import replace

from almen_runtime.readout.long_sequences import Windowing
from search_spaces.schema import Probe, Space
from tune_almen.long_texts import has_long_texts
from tune_almen.store.members import NGRAMS, PASSAGES, PROBE, probe_name
from tune_almen.store.run import Run
from tune_almen.task import Task
from tune_almen.tuning.jobs import EncoderJob, NgramJob, QuickJob
from tune_almen.tuning.planning.defaults import default_max_length
from tune_almen.tuning.planning.plan import Planner


def ngram_jobs(task: Task, rows: int | None) -> list[NgramJob]:
    return [NgramJob(name, rows) for name in ([NGRAMS, PASSAGES] if has_long_texts(task) else [NGRAMS])]


def probe_job(probe: Probe, planner: Planner) -> EncoderJob:
    backbone = planner.checked(probe.name)
    length = min(backbone.length_limit, probe.max_length or default_max_length(planner.gpu_defaults))
    windowing = Windowing(length, probe.windows or (1 if probe.max_length else planner.default_windows))
    name, rows = probe_name(planner.slug(probe.name)), probe.rows or len(planner.task.train)
    return EncoderJob(name, replace(backbone, tokenizer=None), windowing, rows)


def lacking_members(space: Space, planner: Planner, run: Run) -> Iterator[QuickJob]:
    from tune_almen.quick.members import has_member  # It imports torch.

    task, refit = planner.task, space.search.refit
    yield from (job for job in ngram_jobs(task, space.ngram_rows) if not has_member(run, task, refit, job.name, NGRAMS))
    of_backbones = [Probe(name=each.name, windows=max(each.windows or (1,))) for each in space.backbones]
    for probe in of_backbones if space.probes is None else space.probes:
        if not has_member(run, task, refit, probe_name(planner.slug(probe.name)), PROBE):
            yield probe_job(probe, planner)
