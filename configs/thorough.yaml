# The default study with the whole robustness ablation.
models:
  [ensemble, pretrained, fine_tuned, transformer_vae, transformer, lstm, gru,
   arima, naive, drift, last_growth, damped]

robustness:
  missing: [0.1, 0.2, 0.4]
  missing_block: [0.1, 0.2, 0.4]
  imputers: [mean, interpolate, vae]
  noise: [0.01, 0.02, 0.05]
  trend_shift: [0.01, 0.02, 0.05]
