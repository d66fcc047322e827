"""Prior distributions of the simulator. Run `make weights` after any change.

Rates and scales are log growth per year. Each series draws its own value from a `_RANGE`. A
`_FRACTION` is a fraction of all series, and `AR` is the coefficient of an AR(1) filter.
"""

# Volatility
SMOOTH_FRACTION = 0.35  # modelled estimates, which have almost no noise
SMOOTH_CONCENTRATION = 0.6  # of that fraction's beta distribution across groups
VOLATILITY_RANGE = (0.0033, 0.033)  # the scale of fluctuations in growth
VOLATILITY_LOG_SD = 0.3  # between the series of a group
VOLATILE_FRACTION, VOLATILE_FACTOR_RANGE = 0.03, (1, 15)  # far more volatile series

# Noise, as a multiple of the volatility
NOISE_RANGE, SMOOTH_NOISE_RANGE = (0.1, 1.5), (0.001, 0.06)
NOISY_FRACTION, NOISY_FACTOR_RANGE = 0.08, (1, 8)
GROWTH_NOISE_AR_RANGE, LEVEL_NOISE_AR_RANGE = (0, 0.4), (0, 0.7)

# Every random process
DEGREES_OF_FREEDOM_RANGE = (2.5, 20)  # of Student's t
STOCHASTIC_VOLATILITY_RANGE, STOCHASTIC_VOLATILITY_AR = (0, 0.3), 0.88
# Yearly trend in log volatility. A modelled series is smoothest in its last years, which therefore
# understate its future volatility.
VOLATILITY_TREND_RANGE, SMOOTH_VOLATILITY_TREND_RANGE = (-0.02, 0.01), (-0.005, 0.025)
MAX_COMMON_VARIANCE = 0.7  # the fraction of a process's variance that is common to a group
COMMON_LOADING_RANGE = (0.3, 1.5)  # a series' loading on its group's common factor

# The long-run rate of growth
RATE_MEAN, RATE_SD = 0.005, 0.022  # between groups
WITHIN_GROUP_RATE_SD_RANGE = (0.001, 0.008)  # within a group
DECLINE_DECAY_RANGE = (0, 0.045)  # yearly decay of a negative rate
UPWARD_DRIFT = 5e-5  # added to every rate each year

# Fluctuations in growth, as multiples of the volatility. The AR filters are applied in sequence.
SLOW_SCALE_RANGE, SLOW_COMMON_WEIGHT, SMOOTH_SLOW_COMMON_WEIGHT = (0.3, 1.2), 0.15, 0.7
SLOW_AR_RANGE, SLOW_SECOND_AR_RANGE = (0.85, 0.98), (0, 0.9)
SMOOTH_SLOW_SECOND_AR_RANGE, SMOOTH_SLOW_THIRD_AR_RANGE = (0.8, 0.97), (0, 0.75)
FAST_SCALE_RANGE, FAST_COMMON_WEIGHT = (0.1, 0.6), 0.5
FAST_AR_RANGE, FAST_SECOND_AR_RANGE = (0.4, 0.9), (0, 0.6)
SMOOTH_FAST_SECOND_AR_RANGE, SMOOTH_FAST_THIRD_AR_RANGE = (0.3, 0.85), (0, 0.5)
SMOOTH_TRANSIENT_FACTOR_RANGE = (0.01, 0.8)  # multiplies fast fluctuations and cycles

# Cycles: stationary deviations of the level
CYCLE_FRACTION, CYCLE_SCALE_RANGE = 0.6, (0, 11)
CYCLE_AR_RANGES = ((0.7, 0.92), (0.5, 0.9), (0, 0.8))

# Knots: growth that changes every fifth year, as in estimates interpolated between such years
KNOT_FRACTION, KNOT_SCALE_RANGE, KNOT_COMMON_WEIGHT, KNOT_AR_RANGE = (
    0.15,
    (0.2, 1.5),
    0.5,
    (0.6, 0.95),
)
KNOT_SPLINE_PROFILE = (-0.6, 0.3, 0.6, 0.3, -0.6)  # relative growth between two spline knots

# Breaks: permanent level shifts
BREAK_FRACTION, BREAK_PROBABILITY, BREAK_SCALE = 0.15, 0.03, 3

# Epidemics: fast growth followed by a decaying decline
EPIDEMIC_FRACTION, EPIDEMIC_GROWTH_RANGE = 0.04, (0.03, 0.25)
EPIDEMIC_PEAK_YEAR_RANGE, EPIDEMIC_TRANSITION_YEARS_RANGE = (0, 25), (2, 6)
EPIDEMIC_DECLINE_RATIO, EPIDEMIC_DECAY_YEARS = 0.35, 15  # the ratio is decline / growth

# Shocks: jumps in the level that decay within a few years
SHOCK_FRACTION, SHOCK_PROBABILITY_RANGE, SHOCK_SCALE_RANGE = 0.15, (0.02, 0.2), (1, 15)
SHOCK_AR_RANGE, MAX_SHOCK = (0, 0.6), 4
COMMON_SHOCK_FRACTION = 0.3  # of groups, in which all series have the same shock years

# Missing values
INCOMPLETE_FRACTION, MISSING_PROBABILITY_RANGE = 0.12, (0, 0.45)
