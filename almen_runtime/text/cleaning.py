"""The five cleaning steps of the counterfactual system. They are made for English."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from weakref import WeakKeyDictionary

from ..rows.split import Split
from .cleaning_steps import cleaning_steps

_IRREGULAR = {
    "won't": "will not",
    "can't": "can not",
    "shan't": "shall not",
    "ain't": "is not",
    "let's": "let us",
    "y'all": "you all",
}
_ENDINGS = {"n't": "not", "'re": "are", "'ve": "have", "'ll": "will", "'m": "am", "'d": "would", "'s": "is"}
_TAKES_IS = {"it", "he", "she", "that", "there", "here", "what", "who", "where", "when", "why", "how"}
"""After any other word, 's is more likely a possessive."""
_PARTICIPLE = re.compile(
    r"\s+(?:(?:not|never|just|already|only|ever|also|always)\s+)?"
    r"(?:been|had|got|gotten|done|gone|known|seen|taken|given|made|said|told|thought|left|kept|found|bought|brought|"
    r"won|lost|paid|met|heard|felt|sold|spent|written|chosen|better|(?P<regular>\w{2,}[^\We]ed))\b",
    re.IGNORECASE,
)
_EMOTICONS = {
    "smile": r"[:=]-?[)\]]+|\^_?\^",
    "laugh": r"[:=]-?D+|[xX]D+",
    "sad": r"[:=]-?[(\[]+",
    "cry": r":'-?\(+",
    "wink": r";-?\)+",
    "playful": r"[:;]-?[pP]",
    "surprise": r":-?[oO]",
    "skeptical": r":-?[/\\]",
    "neutral": r":-?\||-_-",
    "kiss": r":-?\*",
    "heart": r"<3+",
}
# An emoticon stands apart, so that "http://", "3:D" and "x<3" stay. The commonest may also follow a word directly.
_EMOTICON = re.compile(
    r"(?:(?<!\S)|(?<=[^\W\d]|[.!?])(?=[:;]-?[()]))(?:"
    + "|".join(f"(?P<{word}>{pattern})" for word, pattern in _EMOTICONS.items())
    + r")(?=$|[\s.,!?])"
)


def _repeats(text: str) -> str:
    return re.sub(r"([.?!])[.?!]+(?=(\w?))", lambda run: f"{run[1]} repeat{' ' if run[2] else ''}", text)


def _contractions(text: str) -> str:
    return re.sub(r"\b[A-Za-z]++(?:['\u2019][A-Za-z]++)+", _expand, text)


def _expand(match: re.Match[str]) -> str:
    written = match[0]
    word = written.lower().replace("\u2019", "'")
    words: list[str] = []
    # "If I'd known" is "had", and "I'd know" is "would": the very difference that marks a counterfactual.
    perfect = _PARTICIPLE.match(match.string, match.end())
    while word not in _IRREGULAR and (ending := next((end for end in _ENDINGS if word.endswith(end)), None)):
        stem = word.removesuffix(ending)
        if not stem or (ending == "'s" and stem not in _TAKES_IS):
            break
        if perfect and not words and ending == "'d":
            words.append("had")
        elif perfect and not words and ending == "'s" and perfect[0].split()[-1].lower() in ("been", "got", "had"):
            words.append("has")
        else:
            words.append(_ENDINGS[ending])
        word = stem
    start = _same_case(_IRREGULAR[word], written) if word in _IRREGULAR else written[: len(word)]
    return " ".join([start, *(part.upper() if written.isupper() else part for part in reversed(words))])


def _emoji(text: str) -> str:
    import emoji

    # Marks that no text holds stand round each new word, so that it gets spaces only where it lacks them.
    marked = _EMOTICON.sub(lambda face: f"\0{face.lastgroup}\0", text)
    if not marked.isascii():
        marked = emoji.replace_emoji(marked, lambda _, about: f"\0{about['en'].strip(':').replace('_', ' ')}\0")
    return re.sub(r"(?<=\S)\0++(?=[^\s.,!?])", " ", re.sub(r"\0+", "\0", marked)).replace("\0", "")


def _lemmas(text: str) -> str:
    # Words with an apostrophe are left to the contractions step.
    return re.sub(r"\w+(?:['\u2019]\w+)*", lambda word: _lemma(word[0]), text)


@lru_cache(maxsize=200_000)
def _lemma(word: str) -> str:
    import simplemma

    is_acronym = word.isupper() and len(word) > 1
    if is_acronym or not (word.isascii() and word.isalpha()):
        return word
    lemma = simplemma.lemmatize(word.lower(), lang="en").lower()
    return word if lemma == word.lower() or not lemma.isalpha() else _same_case(lemma, word)


def _same_case(new: str, old: str) -> str:
    if old.isupper() and len(old) > 1:
        return new.upper()
    return new.capitalize() if old[0].isupper() else new


STEPS: dict[str, Callable[[str], str]] = {
    "repeats": _repeats,
    "contractions": _contractions,
    "emoji": _emoji,
    "lemmas": _lemmas,
    "lowercase": str.lower,
}


def clean(text: str, cleaning: str) -> str:
    """Apply "none", "all", or steps joined by "+". The steps always run in the order of `STEPS`."""
    for step in cleaning_steps(cleaning):
        text = STEPS[step](text)
    return text


_cleaned: WeakKeyDictionary[Split, dict[tuple[str, ...], Split]] = WeakKeyDictionary()


def clean_split(split: Split, cleaning: str) -> Split:
    """A split with clean cells. It is kept as long as the split lives, since every tokenizer asks for it."""
    steps = cleaning_steps(cleaning)
    if not steps:
        return split
    known = _cleaned.setdefault(split, {})
    if steps not in known:

        def cleaned(rows: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
            return [tuple(clean(cell, cleaning) for cell in cells) for cells in rows]

        known[steps] = replace(split, texts=cleaned(split.texts), choices=split.choices and cleaned(split.choices))
    return known[steps]
