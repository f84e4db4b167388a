"""What a fit learns about when not to answer: a measure of novelty, and a rule that keeps a precision."""
