"""Softmax regression by output perturbation: the only code that reads private records."""

import numpy as np

from ringfence.privacy.certificate import Certificate
from ringfence.privacy.domains import softmax
from ringfence.privacy.noise import fresh_normals
from ringfence_schemas.errors import InputError

MOST_STEPS = 20_000


def private_weights(
    features: np.ndarray, labels: np.ndarray, classes: int, certificate: Certificate
) -> np.ndarray:
    """W + N. W itself never leaves this function."""
    weights = minimise(features, labels, classes, certificate)
    return weights + certificate.noise * fresh_normals(*weights.shape)


def minimise(
    features: np.ndarray, labels: np.ndarray, classes: int, certificate: Certificate
) -> np.ndarray:
    """A W at which the gradient of Σ loss / n + λ‖W‖²/2 is no longer than the tolerance.

    The proof's bounds are imposed here, in float64, whatever the caller passes: a row longer than
    1 is shortened, and one that is not finite or has no known class counts for nothing.
    """
    rows = features.astype(np.float64)
    with np.errstate(all="ignore"):
        lengths = np.sqrt(np.vecdot(rows, rows))
        rows /= np.maximum(lengths, 1)[:, None]
    counted = np.isfinite(lengths) & (labels >= 0) & (labels < classes)
    rows[~counted], labels = 0, np.where(counted, labels, 0)
    n, strength = certificate.rows, certificate.regularisation
    width = rows.shape[1]

    # Nesterov's method with restarts, preconditioned by a bound on the Hessian (Böhning 1992).
    # It reads only gradients, which stay exact long after the objective's differences vanish.
    step = np.linalg.inv(rows.T @ rows / (2 * n) + strength * np.eye(width))
    weights = ahead = np.zeros((width, classes))
    run = 0
    for _ in range(MOST_STEPS):
        errors = softmax(rows @ ahead)
        errors[np.arange(len(labels)), labels] -= 1
        gradient = (errors.T @ rows).T / n + strength * ahead
        if np.linalg.norm(gradient) <= certificate.tolerance:
            return ahead
        moved = ahead - step @ gradient
        run = 0 if np.vdot(gradient, moved - weights) > 0 else run + 1
        weights, ahead = moved, moved + run / (run + 3) * (moved - weights)
    raise InputError("the fit did not converge; try a smaller --epsilon")
