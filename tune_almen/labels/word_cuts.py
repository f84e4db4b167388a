"""Choosing where a task's words are cut further, so that its spans begin and end at the bounds of words.

A text to predict has no spans, so the rule may look only at the text.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from almen_runtime.text.words import Cuts, place_name, script_of, word_spans
from tune_almen.labels.spans import Span

_OFTEN = 0.05
"""If this share of the bounds in a script lie inside words, that is the language and no slip of an annotator."""


def cuts_for(rows: Iterable[tuple[str, Sequence[Span]]]) -> Cuts:
    """Each character of the scripts in which spans often part a word, and then each place that is still needed."""
    in_all, inside, parted = Counter[str](), Counter[str](), list[tuple[str, int]]()
    for text, spans in rows:
        words = word_spans(text, False)
        for at, inner, outer in _bounds(spans):
            first, last = words[np.searchsorted(words[:, 0], inner, "right") - 1].tolist()
            if first < at < last:  # What sticks to the entity, such as a particle, has to come off.
                inside[script_of(text[outer])] += 1
                in_all[script_of(text[outer])] += 1
                parted.append((text[first:last], at - first))
            else:
                in_all[script_of(text[inner])] += 1
    scripts = tuple(sorted(script for script, count in inside.items() if count >= _OFTEN * in_all[script]))
    places = {place_name(word, at) for word, at in set(parted) if at not in word_spans(word, False, scripts)}
    return (*scripts, *sorted(places))


def _bounds(spans: Sequence[Span]) -> Iterator[tuple[int, int, int]]:
    """Each bound, with the positions of the characters just inside and just outside the span."""
    for span in spans:
        yield span.start, span.start, span.start - 1
        yield span.stop, span.stop - 1, span.stop
