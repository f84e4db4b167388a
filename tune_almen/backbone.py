"""What is known of a backbone that has been checked."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True, eq=False)
class CheckedBackbone:
    name: str
    folder: Path
    """Where its files lie on this machine."""
    revision: str | None
    """Its commit on the Hub. None for a folder."""
    tokenizer: Any
    tokenizer_digest: str
    """Equal for backbones that tokenize alike."""
    weights_digest: str | None
    """None if the weights were not downloaded, as in a dry run."""
    parameters: int
    hidden_size: int
    layers: int
    separate_layers: int
    length_limit: int
    has_dropout: bool
    has_head: bool
    """Whether it is a classifier already. Without its weights, it is taken to be one."""
    takes_lora: bool

    @property
    def flops_per_token(self) -> int:
        """In scoring. A standard layer has 12 times its width squared in weights, each multiplied and added once."""
        return 24 * self.layers * self.hidden_size**2
