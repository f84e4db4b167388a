"""Loading a backbone's tokenizer, so that its model can take all that it gives."""

from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoTokenizer


def load_tokenizer(source: str | Path, revision: str | None = None) -> Any:
    """A saved copy keeps what is changed here, so that plain transformers reads a member in the same way."""
    config = AutoConfig.from_pretrained(source, revision=revision, trust_remote_code=False)
    tokenizer = AutoTokenizer.from_pretrained(source, revision=revision, config=config, trust_remote_code=False)
    # Some RoBERTa models come with BERT's tokenizer, which gives the second text a type that they don't have.
    if getattr(config, "type_vocab_size", None) == 1 and any(tokenizer("a", "b").get("token_type_ids", ())):
        names = [name for name in tokenizer.model_input_names if name != "token_type_ids"]
        tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"] = names
    return tokenizer
