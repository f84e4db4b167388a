"""The kinds of member."""

from ensemble.fitting.record import Ensemble
from ensemble.members.base import MemberKind, StoredModel
from ensemble.members.external.kind import External
from ensemble.members.fine_tuned import Checkpoint, Checkpoints
from ensemble.members.quick import Ngrams, Probe
from ensemble.members.stored import StoredKind
from tune_almen.store.members import FINE_TUNED, FOLDS, NGRAMS, PROBE, REFITTED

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
    return {origin.name: MEMBER_KINDS[origin.kind].model(ensemble, origin) for origin in ensemble.needed}
