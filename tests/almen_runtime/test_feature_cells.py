import math
from datetime import datetime

import pytest

from almen_runtime.features.cells import EPOCH, days_in, number_in, truth_in


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("1,200.50", 1200.5),
        ("1.200,50 €", 1200.5),
        ("1 200,5", 1200.5),
        ("1'200.50", 1200.5),
        ("1,20,000", 120_000),
        ("1,200", 1200),
        ("1.200", 1.2),
        ("0,125", 0.125),
        ("$30", 30),
        ("US$ 30", 30),
        ("-$30", -30),
        ("$-30", -30),
        ("($30.00)", -30),
        ("30 EUR", 30),
        ("\u22122.5", -2.5),
        ("\uff11\uff12", 12),
        ("12%", 12),
        (".5", 0.5),
        ("1e-05", 1e-5),
    ],
)
def test_a_number_is_read_as_it_was_meant(cell, number):
    assert number_in(cell) == number


@pytest.mark.parametrize("cell", ["", "abc", "1.2.3", "31.12.24", "31.12.2024", "2024-12-31", "inf", "1e999", "5 kg"])
def test_what_is_no_number(cell):
    assert math.isnan(number_in(cell))


def test_the_column_settles_what_a_cell_leaves_open():
    assert [number_in(cell, decimal_comma=True) for cell in ("1,200", "1.200", "30.5")] == [1.2, 1200, 30.5]
    assert [number_in(cell, unit="days") for cell in ("1 day", "3 days", "4")] == [1, 3, 4]
    assert math.isnan(number_in("3 weeks", unit="days"))
    assert days_in("01/02/2024", day_first=True) - days_in("01/02/2024") == 30


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("2024-03-05", (2024, 3, 5)),
        ("2024/3/5", (2024, 3, 5)),
        ("2024-03", (2024, 3, 1)),
        ("2024-03-05T14:30:00.123+02:00", (2024, 3, 5, 14, 30)),
        ("2024-03-05 14:30:00 UTC", (2024, 3, 5, 14, 30)),
        ("3/5/24 12:30 AM", (2024, 3, 5, 0, 30)),
        ("March 5th, 2024 at 2:30 pm", (2024, 3, 5, 14, 30)),
        ("Tue, 05 Mar 2024 14:30:00 +0000", (2024, 3, 5, 14, 30)),
        ("05-Mar-24", (2024, 3, 5)),
    ],
)
def test_a_date_is_read_on_the_writers_clock(cell, moment):
    assert days_in(cell) == pytest.approx((datetime(*moment) - EPOCH).total_seconds() / 86400, abs=1e-6)


@pytest.mark.parametrize("cell", ["", "2024-13-01", "2024.5", "1.2.3", "May", "12:30", "order 5 of 2024"])
def test_what_is_no_date(cell):
    assert math.isnan(days_in(cell))


def test_truth_values():
    assert [truth_in(cell) for cell in ("TRUE", "Yes", "1.0", "False", "n", "0")] == [1, 1, 1, 0, 0, 0]
    assert math.isnan(truth_in("maybe"))
