"""One whole fit (`pipeline`), its scores (`results`), and what is stored of it (`record`)."""
