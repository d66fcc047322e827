"""What a retraining adds to its study's report."""
