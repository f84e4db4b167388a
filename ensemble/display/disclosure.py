"""What an export can reveal of the rows that it has learnt."""

from collections.abc import Iterator

from almen_runtime.answers.novelty import LANDMARKS
from ensemble.record import Ensemble
from ensemble.scoring.sketch import ODDS
from tune_almen.store.members import NGRAMS, QUICK, TREES


def disclosure(ensemble: Ensemble, has_sketch: bool) -> str:
    """The model card's paragraph."""
    return "\n\n".join(
        [
            "It holds no rows, ids or labels of rows. It does name the columns and the labels.",
            "\n".join(f"- {point}" for point in _points(ensemble, has_sketch)),
            "If the rows hold secrets, remove them before training, or keep the export as private as the rows.",
        ]
    )


def _points(ensemble: Ensemble, has_sketch: bool) -> Iterator[str]:
    yield "Any model is surer of the rows that it has learnt, which hints at whether a text was among them."
    if any(member.kind not in QUICK for member in ensemble.needed):
        yield (
            "Compared with its backbone, a fine-tuned model can show which tokens stood in train, even once. A rare "
            "name is several tokens, and their order does not show in this way."
        )
    if warning := rare_strings_warning(ensemble):
        yield f"**Caution:** {warning}"
    elif bounds := _least_groups(ensemble):
        yield (
            f"Words and phrases that stood in {min(bounds)} or more independent train rows can be rebuilt from the "
            "n-gram model, with the labels that they speak for. It has none rarer. Near-duplicates count as one row, "
            "and so do the rows of one customer or author if the search held dev out by those, as with `--group`."
        )
    if ensemble.task.features:
        yield (
            "Of the columns beside the text, it lists the categories that several independent train rows have. It has "
            "some single values of the numbers and dates, the least and the greatest among them, but not their rows."
        )
    if ensemble.task.word_cuts:
        yield "Where a span parted a word, the task has up to two characters from each side of that place."
    if ensemble.novelty:
        of_words = "hashed words, with none that only one or two of them have"
        yield (
            f"`{LANDMARKS}` tells what is unlike train. Each of its lines is a mean over five or more independent "
            f"rows, of their {'vectors' if ensemble.novelty.member else of_words}. It shows their common topics."
        )
    if has_sketch:
        yield (
            "`seen.json` lets `evaluate` estimate the share of a file's rows that were in train or dev. Its answer for "
            f"one text is randomised, and changes the odds that the text was there by a factor of {ODDS:.0f} at most, "
            "unless one has all the other rows. The factors of several texts multiply."
        )


def rare_strings_warning(ensemble: Ensemble) -> str | None:
    if 0 not in _least_groups(ensemble):
        return None
    return (
        "the n-gram model is from an earlier version, and strings that stood in only two train rows, such as names, "
        "can be rebuilt from it. A new search keeps them out."
    )


def _least_groups(ensemble: Ensemble) -> list[int]:
    """Of each n-gram model, or 0 for one that does not say."""
    stated = (member.setting.get("least_groups") for member in ensemble.needed if member.kind in (NGRAMS, TREES))
    return [each if isinstance(each, int) else 0 for each in stated]
