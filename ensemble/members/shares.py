"""The members' shares of the answer, also for an ensemble that was stored without them."""

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.errors import InputError
from almen_runtime.paths import is_address
from ensemble.kinds import objective_of
from ensemble.members.stored import logits_digest
from ensemble.methods.combiners import combiner_named
from ensemble.record import Ensemble, Origin
from tune_almen.store.ensembles import EnsembleFolder
from tune_almen.store.members import Member
from tune_almen.store.remote import fetched
from tune_almen.store.run import Run


def shares_of(ensemble: Ensemble) -> dict[str, float] | None:
    """None if they are not stored and some member's dev logits are not at hand, as in an old ONNX export."""
    if ensemble.shares is not None:
        return ensemble.shares
    weights, needed = ensemble.result.weights, ensemble.needed
    if len(needed) == 1:
        return weights
    logits = []
    for origin in needed:
        if (own := _dev_logits(ensemble, origin)) is None:
            return None
        logits.append(own)
    names = [origin.name for origin in needed]
    shares = combiner_named(ensemble.chosen).shares(
        objective_of(ensemble.task), np.array(logits, dtype=float), np.array([weights[name] for name in names])
    )
    return dict.fromkeys(weights, 0.0) | dict(zip(names, shares.tolist(), strict=True))


def _dev_logits(ensemble: Ensemble, origin: Origin) -> Array | None:
    """Those that the fit saw, with rows and labels sorted, since runs may differ in the order of either."""
    try:
        if (member := _stored_member(ensemble, origin)) is None:
            return None
        dev = member.logits("dev")
    except InputError:  # An ensemble may outlive its runs, and is still shown.
        return None
    if logits_digest(dev) != origin.digest:
        return None
    return dev.values[np.ix_(np.argsort(dev.ids), np.argsort(member.info.task.labels))]


def _stored_member(ensemble: Ensemble, origin: Origin) -> Member | None:
    folder = EnsembleFolder(ensemble.folder)
    if origin.run is None:
        return folder.exported_member(origin.name, origin.kind)
    path = ensemble.runs[origin.run].path
    run = Run.open(fetched(path, weights=False)) if is_address(path) else folder.run_at(path)
    return run.member(str(origin.name_in_run), origin.kind)
