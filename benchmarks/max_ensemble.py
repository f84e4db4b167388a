"""One model against the max ensemble, and one setting against another, in a search with `--separate`.

Scores are on test, and answer the largest probability, as the counterfactual paper's do. "One model" is the mean of the
members' scores. No member is left out, however weak. The intervals are paired, over rows, and do not cover new seeds.

    python -m benchmarks.max_ensemble RUN [RUN ...]
"""

import argparse
import sys
from collections import defaultdict
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from almen_runtime.answers.calibrations import Calibration
from almen_runtime.answers.merges import sum_probabilities
from almen_runtime.command import exit_status
from almen_runtime.errors import InputError
from ensemble.evaluation.bootstrap import interval, resampled_scores
from ensemble.kinds import objective_of
from ensemble.methods.calibration import Objective
from tune_almen.formatting import TextTable, show_setting
from tune_almen.metrics import METRICS
from tune_almen.store.members import Member
from tune_almen.store.run import Run

DRAWS = 1000
Setting = tuple[tuple[str, Any], ...]


def read_groups(folders: list[str]) -> dict[Setting, list[Member]]:
    runs = [Run.open(folder) for folder in folders]
    groups = defaultdict(list)
    for run in runs:
        if not run.finished or (test := run.split("test")) is None or test.labels is None:
            raise InputError(f"{run.folder} has no labelled test logits. Name finished runs with test labels.")
        if run.record["label_fingerprints"] != runs[0].record["label_fingerprints"]:
            raise InputError(f"{run.folder} has other rows than {runs[0].folder}. Name runs on the same data.")
        for member in run.members():
            groups[tuple(sorted(member.info.separate.items()))].append(member)
    for setting, members in groups.items():
        backbones, seeds = {each.info.backbone for each in members}, {each.info.seed for each in members}
        if len(backbones) > 1 or not 1 < len(seeds) == len(members):
            raise InputError(
                f"The members with {show_setting(dict(setting)) or 'no separate key'} are not two or more seeds of one "
                "backbone. Search with --seeds, and name each key that is compared in --separate."
            )
    return groups


def scores(members: list[Member], objective: Objective) -> np.ndarray:
    """For each member and then for their max ensemble: the score, followed by its bootstrap draws."""
    labels = members[0].logits("test").labels
    assert labels is not None
    logits = np.array([member.logits("test").values for member in members], dtype=float)
    together = sum_probabilities(logits, np.full(len(members), 1 / len(members)))
    answers = [Calibration().answers(each) for each in (*logits, together)]
    draws = resampled_scores(answers, labels, objective, DRAWS, seed=0)
    return np.column_stack([[objective.score(each, labels) for each in answers], draws])


def one_model(scored: np.ndarray) -> np.ndarray:
    return scored[:-1].mean(axis=0)


def report(groups: dict[Setting, list[Member]], objective: Objective) -> None:
    show = objective.metric.show

    def gap(draws: np.ndarray) -> str:
        return "{} ({} to {})".format(*map(objective.metric.show_difference, (draws[0], *interval(draws[1:]))))

    scored = {setting: scores(members, objective) for setting, members in groups.items()}
    rows = [
        {
            "setting": show_setting(dict(setting)),
            "one model": show(one_model(each)[0]),
            "seeds": " to ".join(map(show, (each[:-1, 0].min(), each[:-1, 0].max()))),
            "max ensemble": show(each[-1, 0]),
            "gain": gap(each[-1] - one_model(each)),
        }
        for setting, each in scored.items()
    ]
    print(TextTable(f"Test {objective.metric.title}", rows).text())
    gains = [each[-1] - one_model(each) for each in scored.values()]
    print(f"  The mean gain is {gap(np.mean(gains, axis=0))}.\n")
    rows = [
        {
            "setting": show_setting(dict(second)),
            "less": show_setting(dict(set(first) - set(second))),
            "one model": gap(one_model(scored[second]) - one_model(scored[first])),
            "max ensemble": gap(scored[second][-1] - scored[first][-1]),
        }
        for first, second in combinations(scored, 2)
        if len(set(first) - set(second)) == 1
    ]
    if rows:
        print(TextTable("Settings that differ in one key", rows).text(), end="\n\n")


def measure(folders: list[str]) -> None:
    groups, objective = read_groups(folders), objective_of(Run.open(folders[0]).task)
    report(groups, objective)
    # Sampling moves the threshold as well as the ranking, and ROC AUC sees only the ranking.
    report(groups, Objective(METRICS["roc-auc"], objective.positive))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+", metavar="RUN")
    return exit_status(partial(measure, parser.parse_args().runs))


if __name__ == "__main__":
    sys.exit(main())
