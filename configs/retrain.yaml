# Settings of `burdencast retrain`. To change them, put those that differ in <workspace>/retrain.yaml.

links: []           # downloads to check, besides the files in <workspace>/inbox
columns: {}         # what the columns of every file hold, as with --column: {Percentage: value}
encoding: null      # of the text files that are not Unicode, as with --encoding: cp1250
add: []             # totals to add, as with --add: ["World Bank income groups"]
where: []           # the series to study, as with --where: ["location=World Bank*"]
to: null            # the last year of the forecast, as with --to; null is the study's `horizon`
population: null    # a file of future populations, as with --population; null is the UN's
who: null           # WHO's prevalence for external validation: a file, a link or api
config: default     # the study's preset or settings file
overrides: []       # changes to it, as with --set: ["horizon=10"]
runner: local       # where to fit: local, dask or a Dask scheduler's address
cron: "0 3 * * *"   # when `burdencast serve` checks, in UTC

settle_seconds: 5   # a file is complete once it has not changed for this long and nothing has it open
wait_seconds: 600   # after this, a file that is still being written is left for the next check

# A candidate becomes champion if, on the new release's test years, all of these hold. A number
# applies as it is. null is the default in brackets, relaxed for a table of few locations.
gate:
  naive_ratio: null     # its MASE is below this multiple of naive's (1.0)
  drift_ratio: null     # its MASE is at most this multiple of drift's (1.1)
  coverage_95: null     # its 95% trend intervals cover at least this fraction of the values (0.8)
  lost_series: 0        # it lacks at most this many of the champion's series
  champion_ratio: null  # after a change of settings, its MASE is at most this multiple of the
                        # MASE of the champion's settings, refitted on the same years (1.05)
