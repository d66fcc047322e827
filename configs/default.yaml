# The most accurate forecast we can make. Other presets and your own files change only some keys.
seed: 0
seeds: 1 # a study's scores are means over this many seeds, from `seed` on
workers: null # processes that fit models; null is one per core

models:
  [ensemble, pretrained, fine_tuned, transformer_vae, lstm, gru, arima, naive, drift, last_growth, damped]
# The models whose weighted mean the ensemble projects. null is `pretrained` alone in `forecast`,
# and in a study or a retraining also each network in `models`, trained on your data.
members: null

train_until: null # the last training year; null leaves the last `test_years` for testing
test_years: 7
sample: 240 # the most series that models are compared on; the forecast covers all
backtest_years: 10 # last training years that choose settings and weights and calibrate intervals
horizon: 10 # years in forecast.csv, unless --to gives its last
intervals: true

missing: 0.0 # fraction of each series' training values removed at random before any model sees them
imputer: interpolate # or mean
scaling: log # networks see growth and give quantiles; with minmax, levels, one step fed back

projection: # docs/methods.md has the other keys
  prevalence_ceiling: 0.4 # the highest median prevalence in all ages
  age_group_prevalence_ceiling: 0.5 # and in an age group

training:
  pooled: true # one network for all series, or one for each
  window: 8 # years that a network reads
  epochs: 25
  min_epochs: 1 # that early stopping may keep
  epoch_batches: 10 # null makes one pass over the windows
  validation_years: 3 # last years of a grid trial's data, held out for early stopping
  patience: 8
  weight_decay: 0.01
  kl_weight: 0.01 # of the VAE's KL term, reached after `kl_epochs`
  kl_epochs: 10 # the VAE does not stop early before these have passed

# Each entry is a grid of its own. The last one of each model holds the paper's final settings.
grids:
  transformer_vae:
    - {layers: [1], heads: [2], latent: [4, 8], learning_rate: [0.003], batch_size: [128]}
    - {layers: [4], heads: [8], dropout: [0.1], learning_rate: [0.001], batch_size: [32]}
  transformer:
    - {layers: [1, 2], heads: [2], learning_rate: [0.003], batch_size: [128]}
    - {layers: [4], heads: [8], dropout: [0.1], learning_rate: [0.001], batch_size: [32]}
  lstm: &recurrent
    - {layers: [1], width: [32], learning_rate: [0.003, 0.01], batch_size: [128]}
    - {layers: [2], width: [128], dropout: [0.2], learning_rate: [0.0005], batch_size: [32]}
  gru: *recurrent

fine_tuning: # how `fine_tuned` adapts the `pretrained` network to the data
  epochs: 15 # each as many batches as the data's windows fill, up to ten
  learning_rate: 0.0002
  batch_size: 256

robustness:
  seeds: 3 # 0 skips the ablation
  missing: [0.2] # fraction of training values removed at random
  missing_block: [] # the same, as consecutive years
  imputers: [interpolate]
  noise: [0.02] # standard deviation of lognormal noise on training values
  trend_shift: [0.02] # extra yearly growth from three years before the origin

who:
  origin: 2014 # the last year that models see in the WHO validation
  base_url: https://ghoapi.azureedge.net/api
