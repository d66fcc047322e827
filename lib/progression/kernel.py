"""The Gaussian kernel exp(-|x - x'|^2 / (2 sigma^2)), and Nystroem's approximation of it."""

import numpy as np
from scipy.linalg import get_blas_funcs
from scipy.linalg.lapack import dpstrf
from sklearn.utils import gen_batches

BATCH_ROWS = 128  # keeps a batch's intermediate results in the processor's cache
MIN_EXPONENT = -60.0  # lower ones give subnormal products, which are slow
RANK_TOLERANCE = {np.float32: 1e-5, np.float64: 1e-12}  # of a pivot; the kernel's diagonal is 1

type Precision = type[np.floating]


def estimate_sigma(features: np.ndarray) -> float:
    """Return half the root mean squared distance between rows, as SVR's gamma="scale" does."""
    return float(np.sqrt(features.var(axis=0).sum() / 2)) or 1.0


def compute_gaussian_kernel(
    features: np.ndarray, landmarks: np.ndarray, sigma: float, dtype: Precision = np.float64
) -> np.ndarray:
    """Return the kernel [row, landmark] of `features` [row, k] and `landmarks` [landmark, k]."""
    # The exponent is x.x' - |x|^2/2 - |x'|^2/2: one matrix product, once both squared norms are
    # appended as columns. Centering limits its cancellation error.
    center = landmarks.mean(axis=0)
    left, right = (_append_norms((rows - center) / sigma) for rows in (features, landmarks))
    right[:, -2:] = right[:, [-1, -2]]
    kernel = np.empty((len(left), len(right)), dtype)
    for rows in gen_batches(len(left), BATCH_ROWS):
        batch = kernel[rows]
        batch[:] = left[rows] @ right.T
        np.exp(np.clip(batch, dtype(MIN_EXPONENT), dtype(0), out=batch), out=batch)
    return kernel


def evaluate_kernel_expansion(
    features: np.ndarray, landmarks: np.ndarray, weights: np.ndarray, sigma: float
) -> np.ndarray:
    """Return sum_j weights[j] K(x, landmarks[j]) for each row x: the paper's equation 5."""
    batches = gen_batches(len(features), 16 * BATCH_ROWS)
    return np.concatenate(
        [compute_gaussian_kernel(features[rows], landmarks, sigma) @ weights for rows in batches]
    )


def approximate_kernel(
    features: np.ndarray, candidates: np.ndarray, sigma: float, dtype: Precision
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return Nystroem features whose dot products approximate the kernel of `features`.

    Returns:
        The landmarks [rank, k], which are the linearly independent `candidates`; the lower
        Cholesky factor L [rank, rank] of their kernel; and K(features, landmarks) L^-T [row, rank].
    """
    candidate_kernel = compute_gaussian_kernel(candidates, candidates, sigma)
    factor, pivots, rank, _ = dpstrf(candidate_kernel, RANK_TOLERANCE[dtype], lower=True)
    landmarks, factor = candidates[pivots[:rank] - 1], np.tril(factor[:rank, :rank])
    kernel = compute_gaussian_kernel(features, landmarks, sigma, dtype)
    solve_triangular = get_blas_funcs("trsm", dtype=dtype)
    return landmarks, factor, solve_triangular(1, factor, kernel.T, lower=True, overwrite_b=True).T


def _append_norms(rows: np.ndarray) -> np.ndarray:
    return np.column_stack([rows, -0.5 * np.einsum("ij,ij->i", rows, rows), np.ones(len(rows))])
