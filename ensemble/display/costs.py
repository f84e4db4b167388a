"""What members cost a row, alone and together."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context

from ensemble.record import Ensemble
from tune_almen.kinds import metric_of


def cost_of(ensemble: Ensemble, names: Iterable[str]) -> float | None:
    """In floating-point operations, if it is known."""
    by_name = {member.name: member.flops_per_row for member in ensemble.members}
    costs = [by_name[name] for name in names]
    return None if None in costs else sum(filter(None, costs))


def show_cost(flops: float | None) -> str:
    """In GFLOP, rounded up, so that it serves as a limit."""
    return "-" if flops is None else f"{float(Context(3, ROUND_CEILING).create_decimal(repr(flops / 1e9))):g}"


@dataclass(frozen=True)
class CostPoint:
    members: tuple[str, ...]
    flops: float
    cv: float
    test: float | None


def cost_points(ensemble: Ensemble) -> list[CostPoint]:
    """Each member alone, and `stack` at each size, from the cheapest."""
    order = tuple(size.added for size in ensemble.sizes)
    scores = {order[: size.size]: (size.cv, size.test) for size in ensemble.sizes}
    scores |= {(member.name,): (member.cv, member.test) for member in ensemble.members}
    points = (CostPoint(names, cost, *own) for names, own in scores.items() if (cost := cost_of(ensemble, names)))
    return sorted(points, key=lambda point: point.flops)


def worth_their_cost(ensemble: Ensemble) -> list[CostPoint]:
    """The points that beat every cheaper one in cross-validation."""
    sign, best = metric_of(ensemble.task).sign, list[CostPoint]()
    for point in cost_points(ensemble):
        if not best or sign * point.cv > sign * best[-1].cv:
            best.append(point)
    return best
