import numpy as np
import pytest

from almen_runtime.errors import InputError
from search_spaces.loading import load_space, preset_names


@pytest.mark.parametrize("name", preset_names())
def test_every_preset_loads_and_survives_being_stored(name):
    space = load_space(name)
    assert space.task
    assert load_space(space.model_dump(mode="json", exclude_none=True)) == space


@pytest.mark.parametrize("name", ["almen-a", "almen-b"])
def test_almen_has_the_papers_settings(name):
    space = load_space(name)
    assert [backbone.batch_size for backbone in space.backbones] == [(32,), (8,), (24,)]
    assert space.grid.learning_rate == (1e-5, 1.5e-5, 2e-5, 3e-5, 5e-5, 1e-4)
    assert space.grid.max_length == (30, 40, 50, 60, 80, 100)
    assert (space.training.epochs, space.grid.warmup, space.grid.weight_decay) == (10, (0.1,), (0.01,))


def test_lee_has_the_papers_settings_and_counts():
    space = load_space("lee-counterfactual")
    assert (space.training.steps, space.grid.warmup_steps, space.grid.learning_rate) == (23_800, (1_256,), (5e-6,))
    assert round(1_454 * space.training.under_ratio) == 1_546
    assert round(11_546 * space.training.over_ratio) == 11_632


def test_a_flag_replaces_a_backbones_own_value_and_a_named_backbone_keeps_its_own():
    space = load_space("almen-a", batch_size=[4])
    assert (space.grid.batch_size, space.backbones[0].batch_size) == ((4,), None)
    space = load_space("almen-a", backbones=["microsoft/deberta-large-mnli", "other"])
    assert [backbone.batch_size for backbone in space.backbones] == [(8,), None]


def test_epochs_replace_steps_and_the_warm_up_keeps_its_share():
    space = load_space("lee-counterfactual", epochs=1)
    assert (space.training.steps, space.training.evaluation_count) == (None, 2)
    assert (space.grid.warmup, space.grid.warmup_steps) == ((0.0528,), None)
    assert load_space("lee-counterfactual", steps=100, warmup_steps=[7]).grid.warmup_steps == (7,)


def test_a_description_goes_with_the_data_and_models_that_it_tells_of():
    assert "needs GPUs" in load_space("almen-a", data="folder", seeds=[1, 2]).description
    assert load_space("almen-a", backbones=["small"]).description == ""


def test_own_files_replace_a_presets_task():
    assert load_space("almen-a", train="mine.csv").task is None
    with pytest.raises(InputError, match="not both"):
        load_space(task="demo", train="mine.csv")


def test_paths_in_a_file_are_relative_to_it(tmp_path):
    (tmp_path / "rows.csv").touch()
    (tmp_path / "model").mkdir()
    (tmp_path / "space.toml").write_text('\ufeffbackbones = ["model", "org/name"]\n[data]\ntrain = "rows.csv"')
    space = load_space(tmp_path / "space.toml")
    assert space.data.train == str(tmp_path / "rows.csv")
    assert [backbone.name for backbone in space.backbones] == [str(tmp_path / "model"), "org/name"]


@pytest.mark.parametrize(("text", "seconds"), [("30m", 1800), ("1h30m", 5400), ("90", 90), ("1.5 h", 5400), (45, 45)])
def test_durations(text, seconds):
    assert load_space(time_budget=text).search.time_budget == seconds


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        (
            "[grid]\nlearning_rates = [1e-5]",
            "grid.learning_rates in .*space.toml: unknown key. Did you mean 'learning_rate'",
        ),
        ("epoch = 3", r"Did you mean 'epochs'\? It belongs under \[training\]"),
        ("[grid]\nseeds = [1]", "It belongs at the top"),
        ("backbones = [{name = 'a', bach_size = 1}]", "Did you mean 'batch_size'"),
        ("[grid]\nlearning_rate = {low = 1e-5, high = 1e-4, lg = true}", "Did you mean 'log'"),
        ("[grid]\nlearning_rate = {low = 1e-5, high = 1e-4}", "is a range, which a grid cannot list"),
        ("[grid]\ndropout = {low = 0.1, high = 3}", "must be valid values of dropout"),
        ("[grid]\nlearning_rate = [nan]", "finite"),
        ("[grid]\nlearning_rate = []", "at least 1"),
        ("[grid]\ncleaning = 'lemma'", "no cleaning step"),
        ("[grid]\nwarmup = 0.1\nwarmup_steps = 5", "not both"),
        ("[search]\nseparate = ['samplng']", "use keys of the grid"),
        ("backbones = ['a', 'a']", "named twice"),
        ("grid = 3", "grid in"),
        ("seeds = [1", "cannot be read as TOML"),
    ],
)
def test_a_wrong_file_is_explained(tmp_path, toml, message):
    (tmp_path / "space.toml").write_text(toml)
    with pytest.raises(InputError, match=message):
        load_space(tmp_path / "space.toml", epochs=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"source": "almen_a"}, "Did you mean 'almen-a'"),
        ({"source": "~nobody-at-all/space.toml"}, "neither a TOML file nor a preset"),
        ({"epochs": 0}, r"^--epochs: it should be greater than 0 \(given: 0\)"),
        ({"learning_rates": [-1.0]}, "^--learning-rates: "),
        ({"time_budget": "soon"}, "^--time-budget: write a duration"),
        ({"learning_rate": [1e-5]}, "Did you mean 'learning_rates'"),
    ],
)
def test_a_wrong_option_is_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        load_space(**arguments)


def test_values_may_be_ranges_and_numpy_arrays():
    space = load_space(seeds=range(3), learning_rates=np.array([1e-5, 1e-4]), batch_size=list(2 ** np.arange(3, 5)))
    assert (space.seeds, space.grid.learning_rate, space.grid.batch_size) == ((0, 1, 2), (1e-5, 1e-4), (8, 16))
