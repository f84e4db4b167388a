"""The kinds of member."""

from ensemble.fitting.record import Ensemble
from ensemble.members.base import MemberKind, StoredModel
from ensemble.members.external.kind import External
from ensemble.members.fine_tuned import FineTuned

MEMBER_KINDS: dict[str, MemberKind] = {kind.name: kind for kind in (FineTuned(), External())}


def stored_models(ensemble: Ensemble) -> dict[str, StoredModel]:
    """The model of each member that has weight, by the member's name. Raises InputError if one cannot be run."""
    return {origin.name: MEMBER_KINDS[origin.kind].model(ensemble, origin) for origin in ensemble.needed}
