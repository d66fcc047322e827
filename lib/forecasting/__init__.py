"""The forecast request, and the folds, jobs, tuning and calibration that fit a model to it."""
