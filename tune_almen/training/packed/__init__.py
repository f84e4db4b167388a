"""A faster forward pass over a stock model's own weights. All that relies on transformers' insides stands here."""
