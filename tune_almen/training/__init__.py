"""Fine-tuning and scoring one model. Nothing here imports Ray, datasets or pydantic."""
