"""What each column of a train file holds: from the flags, else from its name, else from its cells."""

from collections.abc import Sequence
from dataclasses import replace
from string import ascii_lowercase

from almen_runtime.errors import InputError
from almen_runtime.rows.cells import holds_tokens, option_list
from almen_runtime.rows.matching import id_column
from almen_runtime.rows.roles import Roles
from almen_runtime.tables import Table, is_blank, is_number, label_key, listed, names
from almen_runtime.tables.grid import has_digit
from almen_runtime.tables.names import bare
from almen_runtime.tables.nested import parsed
from search_spaces.schema import Data
from tune_almen.kinds import kind_named
from tune_almen.labels.sets import listed_labels
from tune_almen.labels.spans import holds_spans, stated_span
from tune_almen.labels.tags import holds_tags

SAMPLE_ROWS = 2_000
_MOST_LABELS_A_ROW = 5
"""On average. Longer lists are tokens or their tags."""
_LONGEST_CLASS = 30
"""In characters, on average. Longer cells are texts, even if they repeat."""
_HANDFUL = 20


def _sample(column: list[str]) -> list[str]:
    """From all over the file, which may be sorted by label. An odd step meets both of two classes that alternate."""
    return column[:: max(1, len(column) // SAMPLE_ROWS) | 1]


class _Profile:
    """What a sample of a column's cells looks like."""

    def __init__(self, column: list[str]) -> None:
        cells = [cell.strip() for cell in _sample(column) if cell.strip()]
        words = [cell for cell in cells if any(map(str.isalpha, cell))]
        phrases = sum(" " in cell or _has_no_spaces(cell) for cell in words)
        is_long = sum(map(len, cells)) > _LONGEST_CLASS * len(cells)
        self.values = frozenset(map(label_key, cells))
        self.is_category = 0 < len(self.values) <= max(2, len(cells) / 2) and not is_long
        self.is_score = (
            len(self.values) > 2
            and 10 * sum(map(is_number, cells)) > 9 * len(cells)
            and any(is_number(value) and not value.lstrip("-").isdecimal() for value in self.values)
        )
        self.is_list = 2 * sum(cell[0] + cell[-1] == "[]" for cell in cells) > len(cells)
        self.is_prose = 2 * phrases > len(cells) and not self.is_category
        self.is_code = len(self.values) == len(cells) > 0 and not phrases and all(map(has_digit, cells))


def _has_no_spaces(cell: str) -> bool:
    """Chinese, Japanese and Thai have none between words."""
    return any(letter >= "\u0e00" for letter in cell[:5])


def infer_roles(table: Table, data: Data, stored: Roles | None = None) -> Roles:
    """A run that goes on has `stored` roles, and keeps its label column."""
    named = Roles.named_in(dict(data)).required_in(table)
    features = tuple(name for name in named.feature_columns if name != named.time_column)  # A date may be both.
    given = replace(named, id_column=None, feature_columns=features).used  # Any column may give the ids as well.
    if twice := [name for name in given if given.count(name) > 1]:
        flags = [role.flag for role, columns in named.by_role.items() if twice[0] in columns]
        raise InputError(f"The column {twice[0]!r} is named twice, in {' and '.join(flags)}. Give it one job.")

    text = None if data.text is None else named.text_columns
    choices, label, id_ = named.choice_columns, named.label_column, named.id_column
    profiles = {name: _Profile(table.column(name)) for name in table.columns}
    if data.id is None:
        id_ = _id(table, [name for name in table.columns if name not in given], profiles)
    free = [name for name in table.columns if name not in given and name != id_]
    if not table.has_header:
        free = [name for name in free if not is_blank(table.column(name))]
    if not choices and len(text or ()) < 2 and (data.kind is None or kind_named(data.kind).has_options):
        choices = _named_choices(table, free)
        free = [name for name in free if name not in choices]
    if label is None:
        label = stored.label_column if stored and stored.label_column in free else None
        label = label or _label_of_kind(table, free, data.kind, profiles) or _label(table, free, choices, profiles)
        free.remove(label)
    # `--label 1` may mean a position, and yet find a 1 in a first row of data.
    if data.label in (None, *map(str, range(len(table.columns)))):
        _check_header(table, label)
    if not choices and not table.has_header and len(text or ()) < 2 and not profiles[label].is_score:
        choices = _unnamed_choices(free, label, profiles, has_context=text is not None)
        free = [name for name in free if name not in choices]
    if text is None and choices:
        text = _context(table, free, profiles)
    elif text is None:
        text = _tokens(table, free, label, profiles) or _text(table, free, label, profiles)
    if not text and not choices:
        raise _unclear(table, "the text", [])
    for name in text:
        if is_blank(table.column(name)):
            raise InputError(f"The column {name!r} of {table.name} is empty. Name the text with --text.")
    return replace(named, text_columns=text, choice_columns=choices, label_column=label, id_column=id_)


def _id(table: Table, free: list[str], profiles: dict[str, _Profile]) -> str | None:
    if (named := id_column(table)) in free:
        return named
    # `review_id` names the rows if no value repeats, and `user_id` doesn't. Without a header, ids come first.
    candidates = [name for name in free if name.lower().endswith(("_id", " id", "-id")) or name.endswith(("ID", "Id"))]
    if not table.has_header and len(free) > 1 and free[0] == "0" and len(table.columns) > 2 and profiles["0"].is_code:
        candidates = ["0"]
    unique = [name for name in candidates if len({cell.strip() for cell in table.column(name)} - {""}) == len(table)]
    return unique[0] if unique and (len(table) > 2 or table.has_header) else None


def _named_choices(table: Table, free: list[str]) -> tuple[str, ...]:
    if not table.has_header:
        return ()
    for name in free:
        if bare(name) in names.OPTION_LISTS and option_list(table.column(name)[0]) is not None:
            return (name,)
    families: dict[str, dict[str, str]] = {}
    for name in free:
        if (match := names.OPTION.fullmatch(bare(name))) and (match[1] or match[2].isalpha()):
            families.setdefault(match[1], {})[match[2]] = name
    # ComVE's layout. Counted from 1, such columns are a pair.
    if {"sent0", "sent1"} <= {bare(name) for name in free}:
        families["sent"] = {
            bare(name)[4:]: name for name in free if bare(name)[:4] == "sent" and bare(name)[4:].isdigit()
        }
    found = []
    for family, members in families.items():
        count = len(members)
        for order in (list(ascii_lowercase[:count]), *([str(n + base) for n in range(count)] for base in (0, 1))):
            # Two columns `a` and `b` may as well be a pair.
            if count >= (2 if family else 3) and set(order) == members.keys():
                found.append(tuple(members[position] for position in order))
    if len(found) > 1:
        raise _unclear(table, "the options", [name for family in found for name in family])
    return found[0] if found else ()


def _unnamed_choices(
    free: list[str], label: str, profiles: dict[str, _Profile], has_context: bool = False
) -> tuple[str, ...]:
    """Without a header: labels that count three or more like columns, with at most a context before those."""
    count = len(profiles[label].values)
    orders = (set(ascii_lowercase[:count]), {str(n) for n in range(count)}, {str(n + 1) for n in range(count)})
    fits = count >= 3 and profiles[label].values in orders and len(free) - count in ((0,) if has_context else (0, 1))
    options = tuple(free[-count:])
    # Beside a pair of texts, a column of ids or genres would pass for a third option.
    is_mixed = any(profiles[name].is_prose for name in options) and any(
        profiles[name].is_code or profiles[name].is_category for name in options
    )
    return options if fits and not is_mixed else ()


def _label(table: Table, free: list[str], choices: tuple[str, ...], profiles: dict[str, _Profile]) -> str:
    for tier in names.LABEL_TIERS:
        if named := [name for name in free if bare(name) in tier]:
            if len(named) > 1:
                raise _unclear(table, "the label", named)
            return named[0]
    if not choices and (tagged := _tagged(table, free, profiles)):
        return tagged
    candidates = [name for name in free if profiles[name].is_category and bare(name) not in names.TEXTS]
    if not choices:
        lists = [name for name in free if _lists_labels(table.column(name))] + _marked(table, free, profiles)
        candidates = list(dict.fromkeys(candidates + lists))
    if len(candidates) > 1 or any(profiles[name].is_score for name in free):
        candidates = [name for name in candidates if len(profiles[name].values) > 1]
    if len(candidates) > 1 and not table.has_header:
        # Short options repeat as a label does, but they don't count the other columns.
        others = {name: [other for other in free if other != name] for name in candidates}
        candidates = [name for name in candidates if _unnamed_choices(others[name], name, profiles)] or candidates
    if not candidates and choices:
        options = frozenset().union(*(profiles[name].values for name in choices))
        candidates = [name for name in free if profiles[name].values <= options]
    if not candidates and not choices:
        candidates = [name for name in free if bare(name) in (*names.SCORES, *names.LIST_LABELS)]
        candidates = candidates or [name for name in free if profiles[name].is_score or profiles[name].is_list]
    if not candidates and len(table) < _HANDFUL:
        # In a handful of rows a label need not repeat.
        candidates = [name for name in free if not profiles[name].is_prose and bare(name) not in names.TEXTS]
    if len(candidates) != 1:
        raise _unclear(table, "the label", candidates)
    return candidates[0]


def _lists_labels(column: list[str]) -> bool:
    """Lists of a few short names that repeat, as those of tokens or links don't."""
    lists = [listed_labels(cell) for cell in _sample(column) if cell.strip()]
    labels = [label for each in lists for label in each or ()]
    if not labels or None in lists:
        return False
    return len(labels) <= _MOST_LABELS_A_ROW * len(lists) and 2 * len(set(labels)) <= min(len(labels), len(lists))


def _tagged(table: Table, free: list[str], profiles: dict[str, _Profile]) -> str | None:
    """The column of tags or spans."""
    lists = {bare(name): name for name in free if profiles[name].is_list}
    has_tokens = any(each in lists for each in names.TOKENS)
    named = (lists[name] for name in names.LIST_LABELS if name in lists)
    for name in named:
        if has_tokens or holds_spans(table.column(name)) or holds_tags(table.column(name)):
            return name
    return None


def _marked(table: Table, free: list[str], profiles: dict[str, _Profile]) -> list[str]:
    """The columns of spans or tags, whatever they are called."""
    lists = [name for name in free if profiles[name].is_list]
    return [name for name in lists if holds_spans(table.column(name)) or holds_tags(table.column(name))]


def _label_of_kind(table: Table, free: list[str], kind: str | None, profiles: dict[str, _Profile]) -> str | None:
    """With `--kind`, a column that suits it beats one such as `category`, though not one that is called `label`."""
    if kind is None or any(bare(name) in names.LABEL_TIERS[0] for name in free):
        return None
    own = kind_named(kind)
    if own.has_classes or own.has_options:
        return None
    scores = [name for name in free if bare(name) in names.SCORES] or [name for name in free if profiles[name].is_score]
    if own.targets == "number":
        return scores[0] if len(scores) == 1 else None
    if own.readout.reads_tokens:
        fitting = _marked(table, free, profiles)
    else:
        fitting = [name for name in free if _lists_labels(table.column(name))]
    named = _tagged(table, free, profiles) or next((name for name in free if bare(name) == "tags"), None)
    return named or (fitting[0] if len(fitting) == 1 else None)


def _tokens(table: Table, free: list[str], label: str, profiles: dict[str, _Profile]) -> tuple[str, ...]:
    """If a file has both a text and its tokens, tags belong to the tokens, and spans to what they count."""
    found = [name for name in free if bare(name) in names.TOKENS and holds_tokens(table.column(name))]
    if not found or not profiles[label].is_list:
        return ()
    if holds_spans(table.column(label)):
        for tokens, spans in zip(_sample(table.column(found[0])), _sample(table.column(label)), strict=True):
            stops = [span.stop for span in map(stated_span, parsed(spans) or ()) if span]
            if max(stops, default=0) > len(parsed(tokens) or ()):
                return ()
    return (found[0],)


def starts_with_data(table: Table, data: Data) -> bool:
    """Whether the row that was read as the header is surely data: it has a label, and a text like those below it."""
    flagged = (*Roles.named_in(dict(data)).used, *data.label_columns)
    if any(not name.isdigit() for name in flagged) or any(map(names.is_known, table.columns)):
        return False
    profiles = {name: _Profile(table.column(name)) for name in table.columns}
    texts = [name for name, profile in profiles.items() if profile.is_prose]
    has_label = any(
        (profile.is_category and label_key(name) in profile.values) or (profile.is_score and is_number(name))
        for name, profile in profiles.items()
    )
    return has_label and any(len(name.split()) > 2 or len(name) > (4 if _has_no_spaces(name) else 30) for name in texts)


def _check_header(table: Table, label: str) -> None:
    """Taking a first row of data for the header would drop it."""
    if not table.has_header or names.is_known(label) or table.columns == [str(n) for n in range(len(table.columns))]:
        return
    if is_number(label) or label_key(label) in map(label_key, set(table.column(label))):
        raise InputError(
            f"The first row of {table.name} ({listed(table.columns)}) looks like data, not a header. Add --no-header, "
            "or name the label column with --label, by a name that is no number."
        )


def _text(table: Table, free: list[str], label: str, profiles: dict[str, _Profile]) -> tuple[str, ...]:
    by_name = {bare(name.removeprefix("data.")): name for name in free}
    for first, second in names.PAIRS:
        if first in by_name and second in by_name:
            return by_name[first], by_name[second]
    if (
        not table.has_header
        and len(free) == 2
        and profiles[label].is_score
        and all(profiles[name].is_prose for name in free)
    ):
        return tuple(free)
    if not table.has_header and len(free) > 2:
        raise _unclear(table, "the text", free)  # The others may well be short options.
    named = [name for name in free if bare(name.removeprefix("data.")) in names.TEXTS]
    prose = [name for name in free if profiles[name].is_prose]
    candidates = named or [name for name in prose if not profiles[name].is_list] or prose
    candidates = candidates or [name for name in free if not all(map(is_number, profiles[name].values))]
    if len(candidates) != 1:
        raise _unclear(table, "the text", candidates)
    return (candidates[0],)


def _context(table: Table, free: list[str], profiles: dict[str, _Profile]) -> tuple[str, ...]:
    by_name = {bare(name): name for name in free}
    passages = [by_name[name] for name in names.PASSAGES if name in by_name]
    if len(passages) == 1 and "question" in by_name:
        return passages[0], by_name["question"]
    named = [name for name in free if bare(name) in names.CONTEXTS]
    candidates = named or [name for name in free if profiles[name].is_prose]
    if not candidates and not table.has_header:
        candidates = [name for name in free if not all(map(is_number, profiles[name].values))]
    if len(candidates) > 1:
        raise _unclear(table, "the context", candidates)
    return tuple(candidates)


def _unclear(table: Table, role: str, candidates: Sequence[str]) -> InputError:
    maybe = f" (it could be {listed(candidates)})" if candidates else ""
    no_header = " If the first row is data, add --no-header." if table.has_header else ""
    return InputError(
        f"Can't tell which column of {table.name} holds {role}{maybe}. Its columns are {listed(table.columns)}. "
        f"Name them with --label COL, and --text COL [COL] or --choices COL COL ...{no_header}"
    )
