"""Which strategy a search follows."""

from search_spaces.schema import Space
from tune_almen.store.run import Run
from tune_almen.tuning.strategies.automatic.strategy import AutomaticSearch
from tune_almen.tuning.strategies.base import Strategy
from tune_almen.tuning.strategies.grid_search import GridSearch
from tune_almen.tuning.strategies.optuna_search import OptunaSearch
from tune_almen.tuning.strategies.retraining import Retraining

_BY_SEARCHER: dict[str, type[Strategy]] = {"grid": GridSearch, "optuna": OptunaSearch}


def strategy_for(space: Space, earlier: Run | None) -> type[Strategy]:
    """A run that began with fixed settings keeps the defaults for those that were left out."""
    if space.from_run is not None:
        return Retraining
    if not space.named_choices and (earlier is None or earlier.is_automatic):
        return AutomaticSearch
    return _BY_SEARCHER[space.search.searcher]
