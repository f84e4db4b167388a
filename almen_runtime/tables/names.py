"""The names that people give columns. They show where a header is, and what each column holds."""

import re

SPLIT_NAMES = {"train": ("train", "training"), "dev": ("validation", "dev", "valid", "val"), "test": ("test",)}
IDS = ("id", "idx", "uid", "guid", "uuid", "qid", "sentenceid", "pairid", "exampleid", "rowid")
LABEL_TIERS = (
    ("label", "labels", "goldlabel"),
    ("gold", "target", "class", "y", "answerkey", "correct", "correctanswer", "correctoption"),
    ("answer", "category", "sentiment", "intent", "topic", "emotion", "polarity"),
)
"""A name in an earlier tier wins over any in a later one."""
LIST_LABELS = ("nertags", "ner", "tags", "spans", "entities", "ents")
"""They hold the labels if their cells are lists."""
SCORES = ("score", "rating", "similarity", "similarityscore", "relatednessscore", "stars", "value")
"""They hold the labels if no other column does."""
TOKENS = ("tokens", "words")
TEXTS = ("text", "sentence", "review", "reviewtext", "comment", "content", "body", "message", "tweet", "utterance")
CONTEXTS = (
    *("context", "question", "prompt", "premise", "stem", "goal", "text", "sentence"),
    *("falsesent", "startphrase", "ctx", "questionstem"),  # ComVE, SWAG, HellaSwag and CommonsenseQA.
)
PASSAGES = ("context", "passage", "article", "premise")
"""Beside a question, one of these is the first part of the context."""
PAIRS = (
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("sentencea", "sentenceb"),
    ("sent1", "sent2"),
    ("question1", "question2"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("text", "textpair"),
    ("question", "sentence"),
    ("question", "passage"),
    ("query", "passage"),
    ("claim", "evidence"),
    ("1string", "2string"),
)
OPTION_LISTS = ("choices", "options", "endings", "candidates", "choicestext", "questionchoices")
OPTION = re.compile(r"(options?|opt|choices?|answer|ans|ending|candidate|solution|sol|alternative|)([a-z]|[0-9]{1,3})")
"""One of a family of columns, such as `option_a`: the family's name, and the position."""

_KNOWN = frozenset((*IDS, *TEXTS, *CONTEXTS, *OPTION_LISTS, "prediction", "pred", "predicted", "index", "sent0")).union(
    *LABEL_TIERS, *PAIRS
) - {"y"}


def bare(name: str) -> str:
    """`Gold label`, `gold_label` and `goldLabel` are all `goldlabel`."""
    return re.sub(r"[\W_]+", "", name).casefold()


def is_known(cell: str) -> bool:
    return len(cell) < 40 and not cell.rstrip().endswith((".", "!", "?", ":")) and bare(cell) in _KNOWN
