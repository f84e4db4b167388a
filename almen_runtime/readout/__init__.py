"""How a row becomes sequences of tokens, and how their outputs become the row's logits."""
