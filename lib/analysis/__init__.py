"""The stage that computes the typed results which the burden report formats."""
