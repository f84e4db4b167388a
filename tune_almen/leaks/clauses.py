"""Texts as clauses of words, without what differs between two sendings of one message."""

import html
import re
import unicodedata

Clauses = tuple[tuple[str, ...], ...]

WORD_END, CLAUSE_END = "\t", "\n"
"""They stand between the words and the clauses of a packed text. No word has either."""
LONGEST_TEXT = 10_000
"""Of a longer text, half as many characters are read from each end."""
_REFERENCE = re.compile(r"https?://\S+|\S*@\w\S*|[\w#/-]*\d[\w/:.-]*\d[\w/:.-]*\d\w*")
"""Links, addresses, handles, and codes or dates of three digits or more."""
_BREAK = re.compile(r"[.!?,;:()\[\]<>|\"\n\r\u0964\u2013\u2014\u201c\u201d\u3001\u3002]")
_SPACED_BREAK = re.compile(r"\s(?:-+\s|(?<=[\u0e00-\u0eff] ))")
"""A dash, or the space with which Thai and Lao end a clause."""
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese, in which each character counts as a word."""
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]+|[\u0300-\u036f\u0900-\u0dff])+")
_ASCII_WORD = re.compile("[a-z0-9]+")
_HAS_REFERENCE = re.compile(r"[\d@]|://")


def clauses_of(text: str) -> Clauses:
    return unpacked(packed(text))


def unpacked(text: str) -> Clauses:
    return tuple([tuple(clause.split(WORD_END)) for clause in text.split(CLAUSE_END)])


def packed(text: str) -> str:
    """Its clauses in one string, which needs far less memory than their words apart.

    A text that has no word, such as a number or a row of emoji, is one word.
    """
    if len(text) > LONGEST_TEXT:
        text = f"{text[: LONGEST_TEXT // 2]}\n{text[-LONGEST_TEXT // 2 :]}"
    text = unicodedata.normalize("NFKC", html.unescape(text)).casefold()
    plain = text.replace("'", "").replace("\u2019", "")
    if _HAS_REFERENCE.search(plain):
        plain = " ".join(_without_reference(word) for word in plain.replace("\n", " . ").split())
    if "-" in plain or not plain.isascii():
        plain = _SPACED_BREAK.sub(".", plain)
    words_in = (_ASCII_WORD if plain.isascii() else _WORD).findall
    clauses = [WORD_END.join(words) for clause in _BREAK.split(plain) if (words := words_in(clause))]
    return CLAUSE_END.join(clauses) or " ".join(text.split())


def _without_reference(word: str) -> str:
    """The pattern would take long on a long run of characters, which is no single code anyway."""
    return word if word.isalpha() or len(word) > 200 else _REFERENCE.sub(".", word)
