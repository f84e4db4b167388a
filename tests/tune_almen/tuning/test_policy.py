"""What the automatic search would do on tasks of real sizes, at the speed of one core and of a GPU."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tune_almen.tuning.strategies.automatic.first_setting import first_setting

from tune_almen.tuning.strategies.automatic.costs import Costs
from tune_almen.tuning.strategies.automatic.policy import Policy
from tune_almen.tuning.strategies.automatic.shortlist import GENERAL, INFERENCE, SENTENCE

CORE, GPU = 2e11, 1e14


def policy(train=9000, classes=2, speed=CORE, tokens=16, folds=1, undersampled=None):
    rows = {"train": train, "dev": train if folds > 1 else 1000, "test": 3000}
    return Policy(Costs(rows, classes, folds, False, speed == GPU, tokens, speed), undersampled)


def test_more_time_or_speed_buys_a_larger_encoder():
    chosen = [
        policy(speed=speed).encoders_to_tune([INFERENCE], seconds, 1)
        for speed, seconds in ((CORE, 15), (CORE, 120), (CORE, 600), (GPU, 120))
    ]
    assert chosen == [[], *([each] for each in INFERENCE)]


def test_ample_time_goes_to_further_families():
    assert policy(speed=GPU).encoders_to_tune([INFERENCE, GENERAL], 600, 1) == [INFERENCE[-1], GENERAL[-1]]


def test_with_many_classes_a_probe_on_a_large_encoder_comes_before_fine_tuning():
    many = policy(classes=77)
    assert many.next_probe([SENTENCE], 570, [], {}, will_tune=True)[0] == SENTENCE[0]
    assert many.next_probe([SENTENCE], 530, [SENTENCE[0].name], {}, will_tune=True)[0] == SENTENCE[2]


def test_few_rows_get_many_epochs_and_short_time_frozen_layers_and_fewer_rows():
    few = first_setting(policy(train=200), SENTENCE[0], 600, can_freeze=True)
    assert (few["steps"] * few["batch_size"], few["frozen_layers"]) == (2000, 0)
    hurried = first_setting(policy(undersampled=4000), GENERAL[0], 200, can_freeze=True)
    assert (hurried["frozen_layers"], hurried["sampling"]) == (3, "under")


@given(st.integers(10, 10**6), st.integers(1, 200), st.floats(1, 10**4), st.sampled_from([1, 5]), st.booleans())
def test_whatever_is_chosen_fits_its_time(train, classes, seconds, folds, will_tune):
    own = policy(train, classes, folds=folds)
    if found := own.next_probe([SENTENCE, GENERAL], seconds, [], {}, will_tune=will_tune):
        rows = own.probe_rows(*found)
        assert rows and own.costs.probe(found[0], rows) <= seconds + 1e-6
    for candidate in own.encoders_to_tune([SENTENCE, GENERAL], seconds, 1):
        setting = first_setting(own, candidate, seconds, can_freeze=True)
        assert setting["warmup_steps"] < setting["steps"]
        assert own.costs.around_a_trial(candidate) < seconds


def test_a_measured_speed_replaces_the_guess():
    costs = policy().costs
    costs.observe(SENTENCE[0], seconds=2, tokens=1000, tokens_a_row=10)
    assert (costs.a_row(SENTENCE[0]), costs.a_row(SENTENCE[1])) == pytest.approx((0.02, 0.04))
