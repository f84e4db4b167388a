"""Before any training: checking the backbones and the hardware, and turning a space into groups of trials."""
