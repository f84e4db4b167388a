"""For a dry run: all that the search would decide, if each piece did as on the average task."""

from collections import Counter
from itertools import islice

from almen_runtime.wording import counted
from tune_almen.quick.signal import need_of
from tune_almen.training.speed import matrix_speed
from tune_almen.tuning.jobs import Finding
from tune_almen.tuning.planning.hardware import driver_threads
from tune_almen.tuning.strategies.automatic.belief import fitted_prior
from tune_almen.tuning.strategies.automatic.forecast import START_SECONDS, as_usual, played
from tune_almen.tuning.strategies.automatic.state import SearchState
from tune_almen.tuning.strategies.automatic.survey import Survey
from tune_almen.tuning.strategies.automatic.work import Work, first_piece

_USUAL_GPU_SPEED = 5e13
"""Of a cluster's GPU, since a dry run starts no worker."""
_MOST_PIECES = 60


def _survey_from_here(state: SearchState) -> Survey:
    survey, planner = Survey(state), state.planner
    with driver_threads(planner.widest(state.base).cpus):
        device, precision = planner.own_device, state.base.training.precision
        speed = _USUAL_GPU_SPEED if planner.gpu and device == "cpu" else matrix_speed(device, precision)
    texts = survey.job.long_texts
    survey.complete(Finding(speed=speed, need=need_of(planner.task, texts) if texts else None))
    return survey


def decide_all(state: SearchState) -> None:
    first, survey, prior = first_piece(state), _survey_from_here(state), fitted_prior()
    seconds, workers = state.seconds - START_SECONDS, state.planner.widest(state.base).at_once
    outcome = as_usual(prior, survey.shape)
    results = played(prior, survey.shape, survey.options(), first, outcome, seconds, workers)
    pieces = [result.piece for _, result in islice(results, _MOST_PIECES)]
    trials = [each for each in pieces if each.method == "tune"]

    probed = ", ".join(dict.fromkeys(each.encoder.name for each in pieces if each.method == "probe"))
    counts = Counter(each.encoder.name for each in trials)
    tuned = ", ".join(f"{name} ({counted(count, 'trial')})" for name, count in counts.items())
    state.decide("Fit an n-gram model. Each result decides what comes next. On an average task it would be this:")
    state.decide(f"Probe {probed or 'nothing'}.")
    state.decide(f"Fine-tune {tuned or 'nothing'}.")
    if not state.decisions.backbones:
        for piece in (each for each in trials if survey.usable(each.encoder)):
            Work(state, survey).add_trial(piece, [])
