"""The encoders that an automatic search chooses among, and which of them can read a text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from tune_almen.backbone import CheckedBackbone

_WORD = re.compile(r"[^\W\d_]+")
_WORDS_READ = 5000
"""Enough to tell the share of whole words to about a point."""
_WIDTH_OVERHEAD = 300
"""Narrow layers run less efficiently: as if each matrix had so many more columns."""
_LONG_CONTEXT = 2048
"""Some encoders take more, but attention would then take most of the time and memory."""


@dataclass(frozen=True)
class Candidate:
    name: str
    layers: int
    width: int
    slowness: float = 1.0
    """DeBERTa's relative attention takes time beyond that of its weights."""
    context: int = 0
    """The tokens that it is given at once, if it was made for long texts."""

    @property
    def layer_parameters(self) -> int:
        return 12 * self.layers * self.width**2

    @property
    def work(self) -> float:
        """A token's time in scoring, as the FLOP of a large matrix product."""
        return 24 * self.layers * self.width * (self.width + _WIDTH_OVERHEAD) * self.slowness


def candidate_of(backbone: CheckedBackbone) -> Candidate:
    context = _LONG_CONTEXT if backbone.length_limit >= _LONG_CONTEXT else 0
    return Candidate(backbone.name, backbone.layers, backbone.hidden_size, context=context)


Family = tuple[Candidate, ...]
"""Encoders of like pretraining, the smallest first. How the smallest does on a task is evidence for them all."""

SENTENCE = (
    Candidate("sentence-transformers/all-MiniLM-L6-v2", 6, 384),
    Candidate("sentence-transformers/all-MiniLM-L12-v2", 12, 384),
    Candidate("sentence-transformers/all-mpnet-base-v2", 12, 768),
)
INFERENCE = (
    Candidate("cross-encoder/nli-deberta-v3-xsmall", 12, 384, 1.1),
    Candidate("cross-encoder/nli-deberta-v3-base", 12, 768, 1.1),
    Candidate("cross-encoder/nli-deberta-v3-large", 24, 1024, 1.1),
)
GENERAL = (
    Candidate("distilbert/distilroberta-base", 6, 768),
    Candidate("FacebookAI/roberta-base", 12, 768),
    Candidate("FacebookAI/roberta-large-mnli", 24, 1024),
)
LONG_CONTEXT = (Candidate("answerdotai/ModernBERT-base", 22, 768, context=_LONG_CONTEXT),)
MULTILINGUAL_SENTENCE = (
    Candidate("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 12, 384),
    Candidate("sentence-transformers/paraphrase-multilingual-mpnet-base-v2", 12, 768),
)
MULTILINGUAL_GENERAL = (
    Candidate("FacebookAI/xlm-roberta-base", 12, 768),
    Candidate("FacebookAI/xlm-roberta-large", 24, 1024),
)
ENGLISH_READERS = tuple(each.name for each in SENTENCE)
"""They share a vocabulary, which tells how English a text is."""
ENGLISH, NOT_ENGLISH = 0.85, 0.7
"""Shares of whole words. Between the two, English and multilingual encoders both get a chance."""


def whole_word_share(texts: Iterable[str], tokenizer: Any) -> float:
    """The share of words that the tokenizer has as one token. A run of Chinese characters is no such word."""
    words = list(islice(chain.from_iterable(map(_WORD.findall, texts)), _WORDS_READ))
    pieces = tokenizer(words, add_special_tokens=False)["input_ids"] if words else []
    return sum(len(ids) == 1 and ids[0] != tokenizer.unk_token_id for ids in pieces) / max(1, len(words))


def families(english: float, compares_texts: bool) -> list[Family]:
    """The likeliest first. Encoders that were trained on inference lead on pairs and on multiple choice."""
    multilingual: list[Family] = [MULTILINGUAL_SENTENCE, MULTILINGUAL_GENERAL]
    own: list[Family] = [INFERENCE, GENERAL, SENTENCE] if compares_texts else [SENTENCE, GENERAL, INFERENCE]
    if english >= ENGLISH:
        return own
    if english < NOT_ENGLISH:
        return multilingual
    return [own[0], multilingual[0], *own[1:], multilingual[1]]
