"""When an ensemble abstains, in sentences."""

import shlex
from collections.abc import Iterator

from almen_runtime.answers.abstention import NEVER
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import listed
from almen_runtime.wording import counted
from ensemble.evaluation.binomial import RISK
from ensemble.kinds import ensemble_kind
from ensemble.record import EXAMPLES, UNKNOWN_CLASSES, Answered, Ensemble, Promise

_OUTSIDE = {UNKNOWN_CLASSES: "of unknown classes", EXAMPLES: "like the examples"}
_LOWEST_CLASSES = 5


def percent(share: float) -> str:
    """A target, as it was given."""
    return f"{100 * share:g}%"


def answered_text(task: TaskInfo, found: Answered) -> str:
    text = f"{found.share:.1%} of {counted(found.rows, 'row')}"
    if found.precision is None or found.interval is None:
        return text
    (low, high), claims = found.interval, counted(found.claims, ensemble_kind(task).claim_noun)
    return f"{text}, and {found.precision:.1%} of its {claims} are right (95% interval {low:.1%} to {high:.1%})"


def promise_lines(ensemble: Ensemble) -> Iterator[str]:
    if (promise := ensemble.abstention) is None:
        return
    yield (
        f"It abstains where it is unsure. Of rows like those of dev it should answer {promise.dev.share:.0%}, with a "
        f"precision of at least {percent(promise.min_precision)} ({percent(1 - RISK)} confidence). "
        "Its scores count every row."
    )
    if promise.test is not None:
        yield f"On test it answers {answered_text(ensemble.task, promise.test)}."
    yield from _class_lines(promise)
    yield from _room_lines(promise, ensemble.task)


def kept_promise_lines(task: TaskInfo, found: Answered, target: float) -> Iterator[str]:
    """For an evaluation, whose other figures count every row as answered."""
    yield f"That is without abstaining. Under its rule it answers {answered_text(task, found)}."
    if found.interval and found.interval[1] < target:
        yield f"So these rows fall short of the {percent(target)} that was promised for rows like those of dev."
    lowest = sorted(found.classes.items(), key=lambda pair: pair[1].precision)[:_LOWEST_CLASSES]
    if short := [
        f"{name} ({each.precision:.0%} of {each.claims:,})" for name, each in lowest if each.precision < target
    ]:
        yield f"The least precise under it: {', '.join(short)}."


def lost_rule_warning(old: str, new: str, run: str, target: float) -> str:
    """`old` and `new` are what to call the two models, and `run` is where the new one is."""
    return (
        f"Warning: {old} abstains where it is unsure, and {new} answers every row. To keep that: "
        f"tune-almen fit {shlex.quote(run)} --min-precision {target:g}"
    )


def _class_lines(promise: Promise) -> Iterator[str]:
    thresholds = promise.rule.class_thresholds
    if higher := [name for name, each in thresholds.items() if each < NEVER]:
        yield f"It must be surer of {listed(higher, 8)}, which would otherwise fall short."
    if never := [name for name, each in thresholds.items() if each >= NEVER]:
        yield f"It never answers {listed(never, 8)}, since not even the surest such answers reach that precision."


def _room_lines(promise: Promise, task: TaskInfo) -> Iterator[str]:
    if promise.out_of_scope_share and not promise.allowances:
        mend = " To leave room, give examples of them with --out-of-scope FILE." if task.inputs else ""
        yield f"It leaves no room for rows out of scope, so any that it answers lower that precision.{mend}"
    for name, allowance in promise.allowances.items():
        line = (
            f"Were {promise.out_of_scope_share:.0%} of the rows {_OUTSIDE[name]}, it would answer about "
            f"{allowance.answered:.0%} of those, for a precision of about {allowance.precision:.1%}."
        )
        falls_short = allowance.precision < promise.min_precision
        yield f"{line} They are too like its own rows to leave enough room for them." if falls_short else line
    if (plain := promise.share_by_confidence) and plain - promise.dev.share >= 0.02:
        yield f"With no guard against rows out of scope (--out-of-scope-share 0), it would answer {plain:.0%}."
