"""The model comparison in a study's report and its MLflow runs. It formats a `StudyAnalysis`."""
