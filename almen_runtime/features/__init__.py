"""The columns beside the text: reading their cells, and what each kind of model makes of them."""
