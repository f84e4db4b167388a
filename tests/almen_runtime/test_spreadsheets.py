import pytest

from almen_runtime.files.spreadsheets import escape_formula


@pytest.mark.parametrize("cell", ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1"])
def test_formulas_are_made_inert(cell):
    assert escape_formula(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", ["-1", "+0.5", "a=b", ""])
def test_other_cells_stay(cell):
    assert escape_formula(cell) == cell
