"""Annual percentage change, joinpoint regression and the decomposition of a change."""
