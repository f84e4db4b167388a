"""The encoders that an automatic search chooses among, and which of them can read a text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from tune_almen.backbone import CheckedBackbone

_WORD = re.compile(r"[^\W\d_]+")
_WORDS_READ = 5000
"""Enough to tell the share of whole words to about a point."""
_WIDTH_OVERHEAD = 60
"""Narrow layers run less efficiently: as if each matrix had so many more columns."""
_ATTENTION = 0.4
"""Each token that is attended to costs as much as this share of a further column."""
_LONG_CONTEXT = 2048
"""Some encoders take more, but attention would then take most of the time and memory."""


@dataclass(frozen=True)
class Candidate:
    name: str
    layers: int
    width: int
    family: str
    """Encoders of like pretraining. How one does on a task is evidence for them all."""
    slowness: float = 1.0
    """DeBERTa's relative attention takes time beyond that of its weights."""
    context: int = 0
    """The tokens that it is given at once, if it was made for long texts."""
    is_multilingual: bool = False
    can_freeze: bool = True
    is_classifier: bool = False

    @property
    def layer_parameters(self) -> int:
        return 12 * self.layers * self.width**2

    def work(self, sequence_length: float) -> float:
        """A token's time in scoring, as the FLOP of a large matrix product."""
        columns = self.width + _WIDTH_OVERHEAD + _ATTENTION * sequence_length
        return 24 * self.layers * self.width * columns * self.slowness


NO_ENCODER = Candidate("", 0, 0, "")
ENGLISH_ENCODERS = (
    Candidate("sentence-transformers/all-MiniLM-L6-v2", 6, 384, "sentence"),
    Candidate("sentence-transformers/all-MiniLM-L12-v2", 12, 384, "sentence"),
    Candidate("sentence-transformers/all-mpnet-base-v2", 12, 768, "sentence"),
    Candidate("cross-encoder/nli-deberta-v3-xsmall", 12, 384, "inference", 1.05, is_classifier=True),
    Candidate("cross-encoder/nli-deberta-v3-base", 12, 768, "inference", 1.05, is_classifier=True),
    Candidate("cross-encoder/nli-deberta-v3-large", 24, 1024, "inference", 1.05, is_classifier=True),
    Candidate("distilbert/distilroberta-base", 6, 768, "general"),
    Candidate("FacebookAI/roberta-base", 12, 768, "general"),
    Candidate("FacebookAI/roberta-large-mnli", 24, 1024, "general", is_classifier=True),
)
"""Within a family, the smallest first."""
MULTILINGUAL_ENCODERS = (
    Candidate("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 12, 384, "sentence", is_multilingual=True),
    Candidate("sentence-transformers/paraphrase-multilingual-mpnet-base-v2", 12, 768, "sentence", is_multilingual=True),
    Candidate("FacebookAI/xlm-roberta-base", 12, 768, "general", is_multilingual=True),
    Candidate("FacebookAI/xlm-roberta-large", 24, 1024, "general", is_multilingual=True),
)
LONG_CONTEXT = Candidate("answerdotai/ModernBERT-base", 22, 768, "general", context=_LONG_CONTEXT)
SHALLOW = Candidate("sentence-transformers/paraphrase-MiniLM-L3-v2", 3, 384, "shallow")
"""It is weak, so it is tried only where there is no time to score dev and test with any other English encoder."""
KNOWN = {each.name: each for each in (*ENGLISH_ENCODERS, *MULTILINGUAL_ENCODERS, LONG_CONTEXT, SHALLOW)}
ENGLISH_READERS = tuple(each.name for each in ENGLISH_ENCODERS[:3])
"""They share a vocabulary, which tells how English a text is."""
ENGLISH, NOT_ENGLISH = 0.85, 0.7
"""Shares of whole words. Between the two, English and multilingual encoders both get a chance."""


def whole_word_share(texts: Iterable[str], tokenizer: Any) -> float:
    """The share of words that the tokenizer has as one token. A run of Chinese characters is no such word."""
    words = list(islice(chain.from_iterable(map(_WORD.findall, texts)), _WORDS_READ))
    pieces = tokenizer(words, add_special_tokens=False)["input_ids"] if words else []
    return sum(len(ids) == 1 and ids[0] != tokenizer.unk_token_id for ids in pieces) / max(1, len(words))


def for_language(english: float) -> list[Candidate]:
    own = ENGLISH_ENCODERS if english >= NOT_ENGLISH else ()
    return [*own, *(MULTILINGUAL_ENCODERS if english < ENGLISH else ())]


def candidate_of(backbone: CheckedBackbone) -> Candidate:
    """One that the user has named. If it is not on the shortlist, it is a family of its own."""
    context = _LONG_CONTEXT if backbone.length_limit >= _LONG_CONTEXT else 0
    own = Candidate(backbone.name, backbone.layers, backbone.hidden_size, backbone.name, context=context)
    return KNOWN.get(backbone.name) or replace(
        own, can_freeze=backbone.separate_layers > 1, is_classifier=backbone.has_head
    )
