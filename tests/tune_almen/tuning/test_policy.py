"""What the automatic search would do on tasks of real sizes, at the speed of two cores and of GPUs."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tune_almen.tuning.strategies.automatic.belief import TaskShape, fitted_prior
from tune_almen.tuning.strategies.automatic.costs import Costs
from tune_almen.tuning.strategies.automatic.defaults import affordable_folds
from tune_almen.tuning.strategies.automatic.forecast import as_usual, played
from tune_almen.tuning.strategies.automatic.options import Options
from tune_almen.tuning.strategies.automatic.pieces import Piece, Result
from tune_almen.tuning.strategies.automatic.policy import Outlook, is_outrun
from tune_almen.tuning.strategies.automatic.recipes import sampling_for, setting_for
from tune_almen.tuning.strategies.automatic.shortlist import ENGLISH_ENCODERS, SHALLOW

CORES, GPU = 1.7e11, 1e14
MINILM, MINILM_12, _, DEBERTA, *_ = ENGLISH_ENCODERS


def task(train=9000, classes=2, speed=CORES, folds=1, kind="text"):
    rows = {"train": train, "dev": train if folds > 1 else 1000, "sample": 400, "test": 1000}
    costs = Costs(rows, classes, 20, speed, ngrams_a_row=2e-4, folds=folds, gpu=speed == GPU)
    return TaskShape(kind, max(2, classes), train), Options(costs, ENGLISH_ENCODERS)


def play(seconds, workers=1, **sizes):
    shape, options = task(**sizes)
    first, outcome = Piece("n-grams", rows=shape.rows), as_usual(fitted_prior(), shape)
    return [(end, each.piece) for end, each in played(fitted_prior(), shape, options, first, outcome, seconds, workers)]


@pytest.mark.parametrize("kind", ["text", "pair", "options", "words"])
@pytest.mark.parametrize("seconds", [50, 170, 590])
def test_two_cores_use_their_time_and_have_an_encoder_early(seconds, kind):
    pieces = play(seconds, kind=kind)
    assert 0.8 * seconds < pieces[-1][0] <= seconds
    assert any(piece.method == "tune" for _, piece in pieces) or seconds < 60


def test_an_hour_on_eight_gpus_reaches_for_large_encoders_many_trials_and_folds():
    trials = [piece for _, piece in play(3600, 8, speed=GPU, folds=5) if piece.method == "tune"]
    large = [piece for piece in trials if piece.encoder.layers == 24 and piece.rows > 20_000]
    assert len(large) >= 8 and len({piece.rate for piece in large}) >= 3 and max(piece.seed for piece in large) > 1
    assert (affordable_folds(9000, 3600, 8), affordable_folds(9000, 600, 1), affordable_folds(10**6, 10**6, 8)) == (
        5,
        1,
        1,
    )


@pytest.mark.parametrize(("good", "bad"), [(MINILM, DEBERTA), (DEBERTA, MINILM)])
def test_what_scouting_finds_decides_the_family(good, bad):
    shape, options = task()
    results = [Result(Piece("n-grams", rows=9000), 0.7)]
    results += [Result(Piece("scout", good, 400), 0.3), Result(Piece("scout", bad, 400), 0.9)]
    assert Outlook(fitted_prior(), shape, options, results).next_piece(100).encoder.family == good.family


def test_trials_that_are_under_way_are_not_offered_again():
    _, options = task(speed=GPU)
    running = Piece("tune", MINILM, 27_000)
    own = [each for each in options.within(600, [Result(running)]) if each.member == running.member]
    assert own == [replace(running, rate=1), replace(running, rate=-1)]


def test_rates_and_seeds_have_no_limit():
    _, options = task(speed=GPU)
    results = [Result(Piece("tune", MINILM, 27_000, rate=rate), 0.5 - rate / 100) for rate in range(-3, 4)]
    results += [Result(Piece("tune", MINILM, 27_000, rate=3, seed=seed), 0.5) for seed in range(2, 9)]
    offered = {
        (each.rate, each.seed) for each in options.within(600, results) if each.member[:2] == ("tune", MINILM.name)
    }
    assert offered == {(4, 1), (3, 9)}


@pytest.mark.parametrize(
    ("loss", "rivals", "stops"), [(9, [], False), (0.55, [0.5], False), (0.6, [0.5, 0.5, 0.9], True)]
)
def test_asha_stops_an_encoder_only_if_it_is_far_behind(loss, rivals, stops):
    assert is_outrun(loss, rivals) == stops


@settings(max_examples=15)
@given(st.integers(10, 10**6), st.integers(1, 200), st.floats(1, 2000), st.sampled_from([1, 5]))
def test_whatever_is_chosen_fits_its_time(train, classes, seconds, folds):
    for end, piece in play(seconds, train=train, classes=classes, folds=folds)[1:]:
        assert end <= seconds + 1e-6
        assert setting_for(piece, piece.rows)["warmup_steps"] < setting_for(piece, piece.rows)["steps"]


def test_measured_speeds_replace_the_guesses():
    costs = task()[1].costs
    costs.learn_encoding(MINILM, 0.02)
    assert (costs.encoding_a_row(MINILM), costs.encoding_a_row(MINILM_12)) == pytest.approx((0.02, 0.04))
    trial = Piece("tune", MINILM, 100_000)
    costs.learn_training(trial, 3 * (reckoned := costs.of(trial)))
    assert costs.of(trial) == pytest.approx(3 * reckoned, rel=0.02)


def test_the_budget_pays_for_half_of_itself_in_scoring_test_with_the_smallest_encoder():
    costs = task()[1].costs
    smallest, larger, shallow = (Piece("probe", each) for each in (MINILM, MINILM_12, SHALLOW))
    seconds = costs.test(smallest)
    costs.limit_test(MINILM, budget=1.5 * seconds)
    assert [costs.unpaid(each) for each in (smallest, larger, shallow)] == pytest.approx([seconds / 4, seconds / 2, 0])


@pytest.mark.parametrize(("train", "sampling"), [(2000, "none"), (10_000, "hard"), (1_000_000, "under")])
def test_a_rare_class_gets_the_hard_rows_of_the_other_if_there_is_time_to_find_them(train, sampling):
    assert sampling_for(Piece("tune", MINILM, 5000), task(train)[1].costs) == sampling


def test_a_pair_with_little_time_gets_a_sentence_encoders_probe_and_not_its_fine_tuning():
    shape, options = task(kind="pair")
    ngrams = Result(Piece("n-grams", rows=shape.rows), 0.45)
    assert (
        Outlook(fitted_prior(), shape, replace(options, encoders=[MINILM]), [ngrams]).next_piece(30).method == "probe"
    )
