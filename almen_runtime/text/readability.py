"""Whether a tokenizer can read a text at all."""

import re
from collections.abc import Iterable
from typing import Any

from ..rows.split import Split
from .truncation import UNCUT

MULTILINGUAL = ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "FacebookAI/xlm-roberta-base")
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 500, 1000
_MOST_UNKNOWN = 0.1
_MOST_TOKENS_A_LETTER = 0.95
"""A tokenizer that knows a script needs fewer tokens than it has letters."""
_ONE_A_SYLLABLE = re.compile("[\u2e80-\u9fff\uac00-\ud7af]")
"""Chinese, Japanese and Korean, in which a token for each character is as it should be."""


def unreadable(name: str, tokenizer: Any, split: Split) -> Iterable[str]:
    """A warning, if the tokenizer of the backbone `name` loses much of the text, or only spells it."""
    step = max(1, len(split) // _SAMPLE_ROWS)
    rows = (*split.texts[::step], *(split.choices or [])[::step])
    texts = [text[:_SAMPLE_CHARACTERS] for row in rows for text in row if text]
    ids = [each for row in tokenizer(texts or [""], add_special_tokens=False, **UNCUT)["input_ids"] for each in row]
    whole = "".join(texts)
    letters = sum(not character.isspace() for character in whole)
    unknown = ids.count(tokenizer.unk_token_id) / max(1, len(ids))
    is_foreign = sum(character > "\u036f" for character in whole) > letters / 2
    if unknown > _MOST_UNKNOWN:
        fault = f"{unknown:.0%} of its tokens are the unknown token, {tokenizer.unk_token}"
    elif is_foreign and len(ids) > _MOST_TOKENS_A_LETTER * letters + len(_ONE_A_SYLLABLE.findall(whole)) / 2:
        fault = f"it is only spelt out, in {len(ids) / letters:.1f} tokens a character"
    else:
        return
    others = " or ".join(each for each in MULTILINGUAL if not name.startswith(each))
    yield f"Warning: {name} cannot read this text well: {fault}. Use a backbone for its language, such as {others}."
