# Every stage and model of the default study, in seconds.
backtest_years: 4
horizon: 3
training: {epochs: 2, epoch_batches: 2}
grids:
  transformer_vae: [{width: [8], heads: [2], latent: [2, 4]}]
  transformer: [{width: [8], heads: [2]}]
  lstm: [{width: [8], dropout: [0.1]}]
  gru: [{width: [8]}]
fine_tuning: {epochs: 1}
robustness: {seeds: 1, noise: [], trend_shift: []}
