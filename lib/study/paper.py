"""What the burden paper reports: Scientific Reports 15:29137 (2025)."""

from ..data.labels import INCOME_GROUPS

PAPER_MODELS = ("transformer_vae", "lstm", "gru", "arima")

# Its Table 2. It gives no width or latent size for the Transformer-VAE.
_TRAINING = {"batch_size": 32, "epochs": 100}
_RECURRENT = {"layers": 2, "width": 128, "dropout": 0.2, "learning_rate": 0.0005} | _TRAINING
PAPER_HYPERPARAMETERS = {
    "transformer_vae": {"layers": 4, "heads": 8, "dropout": 0.1, "learning_rate": 0.001}
    | _TRAINING,
    "lstm": _RECURRENT,
    "gru": _RECURRENT,
}

# (MAE, RMSE) on WHO's prevalence in 2015-2022, in percentage points, from high to low income.
_WHO_SCORES = [(0.581, 0.639), (0.604, 0.673), (0.598, 0.658), (0.632, 0.703)]
PAPER_WHO_SCORES = dict(zip(INCOME_GROUPS.values(), _WHO_SCORES, strict=True))
PAPER_WHO_SERIES = {"sex": "Both", "age": "18+ years"}
