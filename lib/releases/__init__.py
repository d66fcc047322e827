"""Retraining logic: detecting, validating and comparing releases, the gate, and publishing."""
