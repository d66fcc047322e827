"""The burden report. It formats the results of `lib.analysis`, and computes none."""
