"""The kinds of member."""

from ensemble.fitting.record import Ensemble
from ensemble.members.base import MemberKind, StoredModel
from ensemble.members.external.kind import External
from ensemble.members.fine_tuned import Checkpoint, Checkpoints
from ensemble.members.quick import Ngrams, Probe
from ensemble.members.stored import StoredKind
from tune_almen.store.ensembles import EnsembleFolder
from tune_almen.store.members import FINE_TUNED, FOLDS, NGRAMS, PROBE, REFITTED
from tune_almen.store.records import DamageError

MEMBER_KINDS: dict[str, MemberKind] = {
    kind.name: kind
    for kind in (
        StoredKind(FINE_TUNED, Checkpoint),
        StoredKind(FOLDS, Checkpoints),
        StoredKind(REFITTED, Checkpoint),
        StoredKind(NGRAMS, Ngrams),
        StoredKind(PROBE, Probe),
        External(),
    )
}


def stored_models(ensemble: Ensemble) -> dict[str, StoredModel]:
    """The model of each member that has weight, by the member's name. Raises InputError if one cannot be run."""
    if unknown := [origin.kind for origin in ensemble.needed if origin.kind not in MEMBER_KINDS]:
        folder = EnsembleFolder(ensemble.folder)
        raise DamageError(folder.record_file, f"there is no kind of member {unknown[0]!r}", folder.mend)
    return {origin.name: MEMBER_KINDS[origin.kind].model(ensemble, origin) for origin in ensemble.needed}
