"""Numbers, truth values and dates, as people write them. Each reader gives NaN for a cell that holds none."""

import math
import re
import unicodedata
from datetime import datetime

MISSING = frozenset(("", "-", "--", ".", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none"))
"""pandas reads most of these as missing, so a file and its DataFrame get the same answers."""
EPOCH = datetime(1970, 1, 1)
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
LONGEST_VALUE = 60
"""In characters. A longer cell is no number and no date."""

_TRUTHS = dict.fromkeys(("true", "yes", "y", "t", "on", "1"), 1.0) | dict.fromkeys(
    ("false", "no", "n", "f", "off", "0"), 0.0
)
_CURRENCY = r"(?:[a-z]{0,2}\$|[¢-¥₠-⃀]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud)"
_NUMBER = re.compile(
    rf"(?P<sign>[-+(]?) ?{_CURRENCY}? ?(?P<later_sign>-?)(?P<digits>[.,]?\d+(?:[.,]\d+|[ '\u2019_]\d\d\d)*)\.?"
    rf"(?P<exponent>e[-+]?\d{{1,3}})? ?(?:%|{_CURRENCY}|(?P<unit>[^\W\d_]{{1,12}}))?\)?"
)
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,20}(?:\.[0-9]+)?")
_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d\d\d")
_IN_GROUPS = re.compile(r"\d{1,3}(?:[.,]\d\d\d?)*[.,]\d\d\d")
_LARGEST = 1e30
"""The models compute in float32."""
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::\d\d(?:\.\d+)?)? ?(am|pm)?(?: ?(?:z|utc|gmt)? ?(?:[-+]\d\d:?\d\d)?)")
_NUMERIC_DATE = re.compile(r"(\d{4}|\d\d?)([-/.])(\d\d?)(?:\2(\d{4}|\d\d?))?[t, ]*")
_WORDS_OF_A_DATE = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|at")


def plain(cell: str) -> str:
    """In lower case, with ordinary digits, spaces and signs."""
    return " ".join(unicodedata.normalize("NFKC", cell).replace("\u2212", "-").casefold().split())


def truth_in(cell: str) -> float:
    return _TRUTHS.get(plain(cell).removesuffix(".0"), math.nan)


def number_match(cell: str) -> re.Match[str] | None:
    """It has the groups `digits` and `unit`."""
    return _NUMBER.fullmatch(plain(cell)) if len(cell) <= LONGEST_VALUE else None


def decimal_mark(digits: str) -> str | None:
    """The character before the fraction, "" if there is none, or None if `1,200` or the like leaves that open."""
    marks = re.findall("[.,]", digits)
    if _MAY_BE_THOUSANDS.fullmatch(digits):
        return None
    return marks[-1] if marks and marks.count(marks[-1]) == 1 else ""


def number_in(cell: str, decimal_comma: bool = False, unit: str = "") -> float:
    """Such as `1,200.50`, `$30`, `12%` or an accountant's `(5)`."""
    if not decimal_comma and _PLAIN_NUMBER.fullmatch(cell):  # Nearly all are, and this is ten times as fast.
        return float(cell)
    match = number_match(cell)
    if match is None or (match["unit"] and match["unit"].removesuffix("s") != unit.removesuffix("s")):
        return math.nan
    digits, mark = match["digits"], decimal_mark(match["digits"])
    if mark is None:
        mark = "," if decimal_comma else "."
    whole, _, fraction = digits.partition(mark) if mark else (digits, "", "")
    if re.search("[.,]", whole) and not _IN_GROUPS.fullmatch(whole):  # A version or a date.
        return math.nan
    whole, fraction = (re.sub(r"\D", "", part) for part in (whole, fraction))
    size = float(f"0{whole}.{fraction}0{match['exponent'] or ''}")
    if size > _LARGEST:
        return math.nan
    return -size if match["sign"] in ("-", "(") or match["later_sign"] else size


def days_in(cell: str, day_first: bool = False) -> float:
    """The days since 1970. The time is that of the writer's own clock, since the local hour is what matters."""
    if len(cell) > LONGEST_VALUE:
        return math.nan
    text, hours = plain(cell), 0.0
    if clock := _CLOCK.search(text):
        hour = int(clock[1]) % 12 + (12 if clock[3] == "pm" else 0) if clock[3] else int(clock[1])
        text, hours = f"{text[: clock.start()]} {text[clock.end() :]}".strip(), hour + int(clock[2]) / 60
    try:
        year, month, day = _numeric_date(text, day_first) or _worded_date(text)
        if year < 100:
            year += 2000 if year < 69 else 1900
        return (datetime(year, month, day) - EPOCH).days + hours / 24
    except (ValueError, OverflowError):
        return math.nan


def _numeric_date(text: str, day_first: bool) -> tuple[int, int, int] | None:
    if not (match := _NUMERIC_DATE.fullmatch(text)):
        return None
    first, mark, second, third = match.groups()
    if len(first) == 4 and (third or mark != "."):
        return int(first), int(second), int(third or 1)
    if third is None or len(third) == 1:
        return None
    return (int(third), int(second), int(first)) if day_first else (int(third), int(first), int(second))


def _worded_date(text: str) -> tuple[int, int, int]:
    """Such as `3 March 2024` or `Sun, Mar 3rd, 2024`. Raises ValueError for anything else."""
    (word,) = (word for word in re.findall(r"[^\W\d_]+", text) if not _WORDS_OF_A_DATE.fullmatch(word))
    (month,) = (number for number, name in enumerate(MONTHS, 1) if len(word) > 2 and name.startswith(word))
    numbers = re.findall(r"\d+", text)
    if len(numbers) == 1 and len(numbers[0]) == 4:
        return int(numbers[0]), month, 1
    day, year = sorted(numbers, key=len)
    return int(year), month, int(day)
