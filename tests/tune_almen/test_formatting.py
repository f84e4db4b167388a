import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tune_almen.formatting import show_value


@pytest.mark.parametrize(
    ("value", "shown"),
    [(1.5e-4, "1.5e-4"), (1e-4, "1e-4"), (2e-5, "2e-5"), (0.01, "0.01"), (0.0, "0"), (16, "16"), ("", "-")],
)
def test_values(value, shown):
    assert show_value(value) == shown


@settings(derandomize=True, max_examples=200)
@given(st.floats(1e-9, 1e3))
def test_a_number_reads_back_to_three_digits(value):
    assert float(show_value(value)) == pytest.approx(value, rel=0.006, abs=0)
