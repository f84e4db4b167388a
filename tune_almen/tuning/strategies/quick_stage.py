"""The quick members of a search, which the driver fits before any trial."""

import time
from collections.abc import Callable

from almen_runtime.command import Notify
from almen_runtime.readout.long_sequences import Windowing
from almen_runtime.wording import duration
from search_spaces.schema import Probe, Space
from tune_almen.kinds import metric_of
from tune_almen.long_texts import has_long_texts
from tune_almen.quick.encoder import FrozenEncoder
from tune_almen.quick.members import PASSAGES, QuickMembers, probe_name
from tune_almen.store.members import NGRAMS, PROBE, Member
from tune_almen.store.run import Run
from tune_almen.training.scoring import free_gpu_memory
from tune_almen.tuning.planning.defaults import default_max_length
from tune_almen.tuning.planning.plan import Planner


class QuickStage:
    def __init__(self, run: Run, space: Space, planner: Planner, notify: Notify) -> None:
        self._members = QuickMembers(run, planner.task, space.search.refit, space.search.keep_weights)
        self._planner, self._precision, self._notify = planner, space.training.precision, notify
        self._encoders: dict[str, FrozenEncoder] = {}

    def fit_all(self, space: Space) -> None:
        """Those that the space asks for, and that the run lacks."""
        if not self._members.has(NGRAMS, NGRAMS):
            self._announce(lambda: self._members.ngrams(space.ngram_rows))
        if has_long_texts(self._planner.task) and not self._members.has(PASSAGES, NGRAMS):
            self._announce(lambda: self._members.ngrams(space.ngram_rows, PASSAGES))
        of_backbones = [Probe(name=each.name, windows=max(each.windows or (1,))) for each in space.backbones]
        for probe in of_backbones if space.probes is None else space.probes:
            self.probe(probe)

    def encoder(self, probe: Probe) -> FrozenEncoder:
        if (name := probe.name) not in self._encoders:
            planner, backbone = self._planner, self._planner.checked(name)
            length = min(backbone.length_limit, probe.max_length or default_max_length(planner.gpu_defaults))
            windowing = Windowing(length, probe.windows or (1 if probe.max_length else planner.default_windows))
            self._encoders[name] = FrozenEncoder(backbone, planner.task, windowing, planner.own_device, self._precision)
        return self._encoders[name]

    def known_rows(self) -> dict[str, int]:
        """For each loaded encoder, the train rows whose vectors it has."""
        return {name: encoder.known_rows for name, encoder in self._encoders.items()}

    def probe(self, probe: Probe) -> None:
        slug = self._planner.slug(probe.name)
        if not self._members.has(probe_name(slug), PROBE):
            self._announce(lambda: self._members.probe(self.encoder(probe), slug, probe.rows))
            del self._encoders[probe.name]

    def free(self) -> None:
        """Leave the memory to the trials."""
        self._encoders.clear()
        free_gpu_memory()

    def _announce(self, fit: Callable[[], list[Member]]) -> None:
        began = time.monotonic()
        for info in [member.info for member in fit()]:
            metric, seconds = metric_of(info.task), duration(time.monotonic() - began)
            self._notify(f"Quick     {info.name} has dev {metric.title} {metric.show(info.dev_score)}, after {seconds}")
