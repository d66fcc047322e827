"""Policy questions to a projection: targets, scenarios and premature mortality."""
