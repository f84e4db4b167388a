import numpy as np
import pytest

from almen_runtime.errors import InputError
from benchmarks.max_ensemble import measure, one_model, read_groups, scores
from ensemble.kinds import objective_of
from tests.ensemble.pools import RARE, add_member, quick_fit, simulate, store_run


@pytest.fixture
def run(tmp_path):
    logits, labels = simulate([1.8, 1.6, 1.5, 1.2], 400)
    run = store_run(tmp_path, RARE, logits[:0], labels, label_fingerprints={})
    for index, values in enumerate(logits):
        separate = {"sampling": ["none", "under"][index % 2]}
        add_member(run, f"m{index}", {"dev": values[:200], "test": values[200:]}, separate=separate, seed=index // 2)
    return run


def test_its_scores_are_the_untuned_ones_of_a_fit(run):
    groups = read_groups([run.folder])
    fitted, _ = quick_fit(run)
    assert len(groups) == len(fitted.separate) == 2
    for members, expected in zip(groups.values(), fitted.separate, strict=True):
        scored = scores(members, objective_of(RARE))
        assert (one_model(scored)[0], scored[-1, 0]) == pytest.approx(
            (expected.one_model.test, expected.max.untuned.test)
        )
        assert np.percentile(scored[-1, 1:], 10) < scored[-1, 0] < np.percentile(scored[-1, 1:], 90)


def test_it_prints_each_settings_gain_in_both_metrics(run, capsys):
    measure([run.folder])
    printed = capsys.readouterr().out
    assert "Test F1" in printed
    assert "Test ROC AUC" in printed
    for members in read_groups([run.folder]).values():
        scored = scores(members, objective_of(RARE))
        assert f"{100 * (scored[-1, 0] - one_model(scored)[0]):+.1f} (" in printed


def test_members_that_differ_in_more_than_their_seed_are_refused(run):
    with pytest.raises(InputError, match="sampling = none are not two or more seeds"):
        read_groups([run.folder, run.folder])
