"""Whether text that was taken for Windows-1252 may be in another Latin code page.

Any bytes are valid in all of them, and charset-normalizer does not tell them apart on the few lines that hold accents.
Their languages' alphabets do.
"""

import re
from collections import Counter

_ALPHABETS = {
    "cp1252": (
        *("àâæçéèêëîïôœùûüÿ", "äöüßé", "áéíñóúü", "áàâãçéêíóôõúü", "àèéìíòóùú", "àçèéíïòóúü"),
        *("áéèëíïóöúü", "åæøé", "åäöé", "äöåšž", "äöõüšž", "áæðéíóöúýþ", "áæðíóøúý"),
    ),
    "cp1250": ("ąćęłńóśźż", "áčďéěíňóřšťúůýž", "áäčďéíĺľňóôŕšťúýž", "áéíóöőúüű", "ăâîşţ", "čćđšž"),
    "cp1254": ("âçğıîöşûüİ",),
    "cp1257": ("ąčęėįšųūž", "āčēģīķļņšūž"),
    "iso8859-2": ("ąćęłńóśźż", "áčďéěíňóřšťúůýž", "čćđšž"),
}
_IN_A_WORD = re.compile(rb"(?<=[A-Za-z])[\x80-\xff]+|[\x80-\xff]+(?=[A-Za-z])")
_PUNCTUATION = frozenset([0x82, 0x84, 0x85, *range(0x91, 0x98), 0xA0, 0xAB, 0xAE, 0xB0, 0xB4, 0xBB, 0x80, 0x99])
_MARGIN = 0.05
_LEAST_SHARE = 0.01
"""Each of those languages has more accented letters than this. With fewer, they are names in an English text."""


def likelier_code_page(content: bytes) -> str | None:
    sample = content[:1_000_000]
    counts = Counter(byte for run in _IN_A_WORD.findall(sample) for byte in run if byte not in _PUNCTUATION)
    letters = sum(
        len(word) for line in sample.splitlines() if not line.isascii() for word in re.findall(rb"[A-Za-z]+", line)
    )
    if counts.total() <= _LEAST_SHARE * letters:
        return None

    def fit(code_page: str) -> float:
        read = {byte: bytes([byte]).decode(code_page, "replace") for byte in counts}
        shares = (
            sum(count for byte, count in counts.items() if read[byte] in alphabet or read[byte].lower() in alphabet)
            for alphabet in _ALPHABETS[code_page]
        )
        return max(shares) / counts.total()

    best = max(_ALPHABETS, key=fit)
    if len(set(bytes(counts.keys()).decode(best, "replace").lower())) < 2:  # Such as the sign in m³, or in nº.
        return None
    return best if fit(best) > max(1 - _MARGIN, fit("cp1252") + _MARGIN) else None


def suits_a_western_alphabet(content: bytes) -> bool:
    """charset-normalizer gives up on short texts with many accents, such as Finnish ones."""
    text = content[:1_000_000].decode("cp1252", "replace").lower()
    accented = [letter for letter in text if not letter.isascii()]
    return len(accented) < len(text) / 3 and any(set(accented) <= set(alphabet) for alphabet in _ALPHABETS["cp1252"])
