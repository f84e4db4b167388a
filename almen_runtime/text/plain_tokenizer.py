"""A tokenizer of the `tokenizers` library, called as those of transformers are. Threads can share it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tokenizers import Tokenizer


@dataclass(frozen=True)
class TokenizerFacts:
    """What transformers knows of a tokenizer beyond its `tokenizer.json`."""

    has_types: bool
    truncation_side: str
    splits_special_tokens: bool
    eos_token_id: int | None
    unk_token_id: int | None
    unk_token: str | None


class PlainTokenizer:
    is_fast = True

    def __init__(self, backend: Tokenizer, facts: TokenizerFacts) -> None:
        backend.no_padding()
        backend.no_truncation()
        backend.encode_special_tokens = facts.splits_special_tokens
        self.backend, self.facts = backend, facts
        self.truncation_side, self.eos_token_id = facts.truncation_side, facts.eos_token_id
        self.unk_token, self.unk_token_id = facts.unk_token, facts.unk_token_id

    @classmethod
    def of(cls, tokenizer: Any) -> Self:
        """From a fast tokenizer of transformers."""
        facts = TokenizerFacts(
            "token_type_ids" in tokenizer.model_input_names,
            tokenizer.truncation_side,
            bool(tokenizer.split_special_tokens),
            tokenizer.eos_token_id,
            tokenizer.unk_token_id,
            tokenizer.unk_token,
        )
        return cls(tokenizer.backend_tokenizer, facts)

    @classmethod
    def load(cls, path: Path, facts: TokenizerFacts) -> Self:
        return cls(Tokenizer.from_file(str(path)), facts)

    def __call__(
        self, *sides: list[str], add_special_tokens: bool = True, return_offsets_mapping: bool = False, **_: Any
    ) -> dict[str, list[Any]]:
        """It never pads or cuts."""
        encode = self.backend.encode_batch if return_offsets_mapping else self.backend.encode_batch_fast
        texts = list(zip(*sides, strict=True)) if len(sides) == 2 else sides[0]
        encodings = encode(texts, add_special_tokens=add_special_tokens)
        parts = {"input_ids": "ids", "special_tokens_mask": "special_tokens_mask"}
        parts |= {"token_type_ids": "type_ids"} if self.facts.has_types else {}
        parts |= {"offset_mapping": "offsets"} if return_offsets_mapping else {}
        return {name: [getattr(each, part) for each in encodings] for name, part in parts.items()}
