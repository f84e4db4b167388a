import pytest
from hypothesis import given
from hypothesis import strategies as st

from almen_runtime.errors import InputError
from almen_runtime.text.cleaning import STEPS, clean
from almen_runtime.text.cleaning_steps import CLEANING_STEPS


@pytest.mark.parametrize(
    ("cleaning", "text", "cleaned"),
    [
        ("repeats", "What?!? No!!! Well...fine. 3.5", "What? repeat No! repeat Well. repeat fine. 3.5"),
        ("contractions", "I wouldn't've, and she won\u2019t", "I would not have, and she will not"),
        ("contractions", "If I'd known, I'd have left", "If I had known, I would have left"),
        ("contractions", "We'd need it if he'd never asked", "We would need it if he had never asked"),
        ("contractions", "It's Ann's, and it's been O'Neil's", "It is Ann's, and it has been O'Neil's"),
        ("contractions", "Can't stop, DON'T go", "Can not stop, DO NOT go"),
        ("emoji", "good👍👍! bad:( so :-) <3", "good thumbs up thumbs up! bad sad so smile heart"),
        ("emoji", "😂 see http://a.b at 8:30 (x<3) a:b", "face with tears of joy see http://a.b at 8:30 (x<3) a:b"),
        ("lemmas", "Mice were running in the US cities.", "Mouse be run in the US city."),
        ("lowercase", "ÉCOLE If", "école if"),
        ("lowercase+emoji", "Yes :D", "yes laugh"),
        (
            "all",
            "If he'd had WINGS, the dogs wouldn't be barking!! :)",
            "if he have have wings, the dog would not be bark! repeat smile",
        ),
    ],
)
def test_each_step(cleaning, text, cleaned):
    assert clean(text, cleaning) == cleaned


@given(st.text() | st.text("aI'dnts .!:)D👍"))
def test_all_is_the_five_steps_in_turn_and_none_is_nothing(text):
    stepwise = text
    for step in CLEANING_STEPS:
        stepwise = clean(stepwise, step)
    assert (clean(text, "all"), clean(text, "none")) == (stepwise, text)


def test_the_schema_names_the_same_steps():
    assert tuple(STEPS) == CLEANING_STEPS
    with pytest.raises(InputError, match="'stems' is no cleaning step"):
        clean("a", "lowercase+stems")
