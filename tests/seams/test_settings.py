"""A setting is its declaration, and a loss is its entry."""

import json
from dataclasses import fields

import pytest

from almen_runtime.errors import InputError
from search_spaces.schema import OPTIONS, SETTINGS
from tests.searches import ROOT
from tune_almen.search import build_parser
from tune_almen.training.finetuner import FineTuner
from tune_almen.training.losses import LOSSES, Loss
from tune_almen.training.recipe import Recipe


@pytest.mark.parametrize("keyword", OPTIONS)
def test_a_setting_has_help_and_a_flag_that_gives_its_keyword(keyword):
    setting = OPTIONS[keyword]
    assert setting.help.endswith(".")
    words = [] if setting.type is bool else ["1"]
    value = getattr(build_parser().parse_args([setting.flag, *words]), keyword)
    assert value == ([setting.type("1")] if setting.several else setting.type("1"))


def test_a_setting_that_shapes_training_and_that_the_first_runs_lacked_says_what_they_had():
    space = json.loads((ROOT / "tests/fixtures/format-1/run/run.json").read_text())["space"]
    stored = {"grid": space["backbones"][0], "training": space["training"], "search": space["search"]}
    newer = {
        key: setting.older
        for section, keys in stored.items()
        for key, setting in SETTINGS[section].items()
        if key not in keys and not setting.may_change and (setting.default is not None or setting.older is not None)
    }
    assert newer["frozen_layers"] == 0
    assert [key for key, older in newer.items() if older is None] == []


def test_a_field_of_the_recipe_is_filled_from_the_setting_of_its_name(inline, monkeypatch):
    recipes, start = [], FineTuner.__init__
    monkeypatch.setattr(FineTuner, "__init__", lambda *given, **more: recipes.append(given[2]) or start(*given, **more))
    inline({"training": {"adam_epsilon": 1e-6}}, learning_rates=[2e-3], layer_decay=[0.7], max_grad_norm=3, epochs=1)
    (recipe,) = recipes
    assert (recipe.adam_epsilon, recipe.learning_rate, recipe.layer_decay, recipe.max_grad_norm) == (1e-6, 2e-3, 0.7, 3)
    settings = SETTINGS["grid"].keys() | SETTINGS["training"].keys()
    assert {field.name for field in fields(Recipe)} - settings == {"seed", "total_steps", "scale"}


def test_a_new_loss_can_be_searched_and_added_to_a_run(inline, monkeypatch):
    plain = LOSSES["cross-entropy"].of_rows
    monkeypatch.setitem(LOSSES, "squared-entropy", Loss("index", lambda logits, labels: plain(logits, labels) ** 2))
    options = {"learning_rates": [3e-3], "epochs": 1, "scheduler": "none"}
    inline(**options)
    with pytest.raises(InputError, match=r"loss was \['cross-entropy'\]"):
        inline(**options, loss=["squared-entropy"])
    first, second = inline(**options, loss=["cross-entropy", "squared-entropy"]).trials()
    assert (first.setting["loss"], second.setting["loss"]) == ("cross-entropy", "squared-entropy")
    assert first.evaluations[-1].loss != second.evaluations[-1].loss
