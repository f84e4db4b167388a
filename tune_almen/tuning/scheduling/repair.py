"""Getting a stored run ready to go on, with its damaged and lost members due to be made again."""

from almen_runtime.command import Notify
from tune_almen.kinds import metric_of
from tune_almen.store.damage import Damage
from tune_almen.store.trials import Trial, fitness
from tune_almen.store.writer import RunWriter
from tune_almen.tuning.planning.groups import Group


def repaired(writer: RunWriter, groups: list[Group], damage: list[Damage], notify: Notify) -> list[Trial]:
    """The run's trials. In a group that has lost its member, the best one starts over, and so makes it again."""
    for each in damage:
        aside = writer.make_way(each)
        notify(f"Warning: {each.fault}. " + (f"The member was moved to {aside}." if aside else "It is written again."))
    trials, metric = writer.recover(), metric_of(writer.run.task)

    def rank(trial: Trial) -> float:
        best = trial.best(metric)
        assert best is not None
        return fitness(best.score, best.loss, metric)

    for group in groups:
        ended = [trial for trial in trials if trial.group == group.name and trial.status in ("completed", "pruned")]
        made = [trial for trial in ended if not all(each.is_on_sample for each in trial.evaluations)]
        if made and writer.run.member(group.name) is None:
            winner = max([trial for trial in made if group.grid.holds(trial.setting)] or made, key=rank)
            notify(f"The member {group.name} is gone, so {winner.name} is trained again.")
            winner.start_over()
            writer.save(winner)
    return trials
