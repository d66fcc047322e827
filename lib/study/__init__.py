"""The model comparison: its stages, scores and statistics."""
