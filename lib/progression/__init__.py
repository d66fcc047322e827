"""Patient-level disease progression by kernel regression."""
