"""Texts as clauses of words, without what differs between two sendings of one message."""

import html
import re
import unicodedata

Clauses = tuple[tuple[str, ...], ...]

LONGEST_TEXT = 10_000
"""Of a longer text, half as many characters are read from each end."""
_REFERENCE = re.compile(r"https?://\S+|\S*@\w\S*|[\w#/-]*\d[\w/:.-]*\d[\w/:.-]*\d\w*")
"""Links, addresses, handles, and codes or dates of three digits or more."""
_BREAK = re.compile(r"[.!?,;:()\[\]<>|\"\n\r\u0964\u2013\u2014\u201c\u201d\u3001\u3002]+|\s-+\s|(?<=[\u0e00-\u0eff]) ")
"""Thai and Lao end a clause with a space."""
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese, in which each character counts as a word."""
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0dff])+")
_ASCII_WORD = re.compile("[a-z0-9]+")
_HAS_REFERENCE = re.compile(r"[\d@]|://")


def clauses_of(text: str) -> Clauses:
    """A text that has no word, such as a number or a row of emoji, is one word."""
    if len(text) > LONGEST_TEXT:
        text = f"{text[: LONGEST_TEXT // 2]}\n{text[-LONGEST_TEXT // 2 :]}"
    text = unicodedata.normalize("NFKC", html.unescape(text)).casefold()
    plain = text.replace("'", "").replace("\u2019", "")
    if _HAS_REFERENCE.search(plain):
        plain = " ".join(_without_reference(word) for word in plain.replace("\n", " . ").split())
    words_in = (_ASCII_WORD if plain.isascii() else _WORD).findall
    clauses = tuple(tuple(words) for clause in _BREAK.split(plain) if (words := words_in(clause)))
    return clauses or ((" ".join(text.split()),),)


def _without_reference(word: str) -> str:
    """The pattern would take long on a long run of characters, which is no single code anyway."""
    return word if word.isalpha() or len(word) > 200 else _REFERENCE.sub(".", word)
