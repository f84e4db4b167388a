import pandas as pd
import pytest

from benchmarks import papers
from tests.searches import ROOT


@pytest.mark.parametrize("task", [folder.name for folder in papers.RESULTS.iterdir()])
def test_the_stored_logits_give_the_published_table_and_predictions(official_data, tmp_path, task):
    ensemble = papers.fit_again(task, tmp_path)
    assert papers.table(ensemble) in (ROOT / "docs" / "reference" / "results.md").read_text(encoding="utf-8")
    again, stored = (pd.read_csv(folder / "test_predictions.csv") for folder in (tmp_path, papers.RESULTS / task))
    pd.testing.assert_frame_equal(again, stored, atol=1e-3)
