from dataclasses import replace

import pytest

from almen_runtime.errors import InputError
from ensemble.display.costs import cost_of, show_cost, worth_their_cost
from ensemble.display.summary import summary
from reports.page import report
from tests.ensemble.pools import quick_fit, simulated_run
from tune_almen.store.members import Member

COSTS = {"m0": 8.0041e9, "m1": 2e9, "m2": 1e9, "m3": 1e6}


@pytest.fixture
def run(tmp_path):
    run = simulated_run(tmp_path / "run", skills=(3, 1.8, 1.6, 1.0), rows=600)
    for member in run.members():
        Member(member.folder, replace(member.info, flops_per_row=COSTS[member.info.name])).write_info()
    return run


@pytest.mark.parametrize(("limit", "best"), [(0.001, "m3"), (1.5, "m2"), (3, "m1"), (9, "m0"), (100, "m0")])
def test_every_method_keeps_to_the_limit(run, limit, best):
    fitted, _ = quick_fit(run, max_cost=limit, skip=[])
    for method in fitted.methods.values():
        assert cost_of(fitted, (name for name, weight in method.weights.items() if weight)) <= limit * 1e9
    assert fitted.methods["best"].weights[best] == 1 and "that --max-cost allows" in summary(fitted, details=True)


def test_a_point_of_the_report_can_be_picked_by_its_cost(run):
    fitted, _ = quick_fit(run)
    assert "Score against cost" in report(run).read_text(encoding="utf-8")
    points = worth_their_cost(fitted)
    assert points[0].members == ("m3",) and len(points) >= 3
    for point in points:
        again, _ = quick_fit(run, max_cost=float(show_cost(point.flops)), method="stack")
        assert again.result.test == pytest.approx(point.test, abs=0.011)


def test_a_limit_that_cannot_be_kept_is_refused(run, tmp_path):
    for limit, message in [(1e-4, "cheapest member costs 0.001"), (0, "above 0"), (float("nan"), "above 0")]:
        with pytest.raises(InputError, match=message):
            quick_fit(run, max_cost=limit)
    with pytest.raises(InputError, match="cost of m0 is not known"):
        quick_fit(simulated_run(tmp_path / "older"), max_cost=1)
