# The protocol of Scientific Reports 15:29137 (2025), with test years that no model sees.
models: [transformer_vae, lstm, gru, arima, naive, drift, last_growth, damped]
seeds: 3
train_until: 2014
backtest_years: 4
intervals: false
missing: 0.2
imputer: mean
scaling: minmax

training:
  pooled: false
  window: 5
  epochs: 100
  min_epochs: 50 # as long as the VAE's annealing, so that every network gets as much training
  epoch_batches: null
  patience: 15
  kl_epochs: 50

grids:
  transformer_vae:
    - {layers: [4], heads: [8], latent: [8], dropout: [0.1], learning_rate: [0.001], batch_size: [32]}
    - {layers: [2], heads: [4], latent: [4], dropout: [0.0], learning_rate: [0.003], batch_size: [8, 32]}
  lstm: &recurrent
    - {layers: [2], width: [128], dropout: [0.2], learning_rate: [0.0005], batch_size: [32]}
    - {layers: [1], width: [32], dropout: [0.0], learning_rate: [0.003, 0.01], batch_size: [8, 32]}
  gru: *recurrent

robustness:
  imputers: [mean]
