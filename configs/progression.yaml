seed: 0

splits:
  repeats: 10
  training_share: 0.8145      # 360 of 442, as in the paper
  large_cohort: 1000          # past this many patients, held-out sets are large and fewer splits do
  large_cohort_repeats: 3
  max_rows: 2000              # most training, and most held-out, patients in a split

tuning:                       # every model tries the same number of candidates on the same folds
  folds: 3
  max_rows: 600               # most patients in a split's grid search
  widths: [1, 2, 4]           # multiples of the width derived from the features
  penalties: [0.03, 0.3, 3]   # kernel and svr: 1 / C, or 2 x rows x lambda
  alphas: [2, 10]             # kernel
  epsilons: [0.1, 0.5]        # svr
  least_squares_penalties: [0.01, 1000]  # ridge and kernel_ridge: the ends of a geometric range

paper:
  sigma: 0.5
  alpha: 10
  regularization: 1.0e-5
  steps: 500                  # of Adam and SGD; each passes over all training rows

corruption:
  shares: [0.1, 0.2, 0.3]
  size: 10                    # standard deviations added to a corrupted target
  repeats: 4                  # the first splits

model:                        # the one that is registered
  calibration_share: 0.2      # of the patients, in each fold that sets the intervals
  max_tuning_rows: 1500
