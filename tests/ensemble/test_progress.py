from itertools import count

from ensemble.evaluation import progress
from ensemble.evaluation.progress import Progress
from tests.ensemble.pools import quick_fit, simulated_run


def lines(seconds_a_round):
    said = []
    meter = Progress(16, said.append, count(0, seconds_a_round).__next__)
    for _ in range(16):
        meter.advance()
    return said


def test_a_quick_fit_says_nothing():
    assert lines(0.3) == []


def test_a_slow_fit_says_a_few_lines():
    assert lines(10) == [
        f"Cross-validating: round {done} of 16 is done, about {left} to go."
        for done, left in ((1, "2 min"), (5, "2 min"), (9, "70 s"), (13, "30 s"))
    ]


def test_the_lines_go_to_the_fits_notify(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    _, said = quick_fit(simulated_run(tmp_path / "run").folder)
    assert "round 1 of 3 is done" in said and "round 3 of 3 is done" in said
