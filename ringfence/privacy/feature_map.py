"""The public features that a private last layer is fitted on. Learned from public rows alone."""

from collections.abc import Mapping

import msgspec
import numpy as np

from ringfence.monitor.geometry import principal_axes
from ringfence.monitor.layout import TableLayout, TextLayout, learn_layout
from ringfence.monitor.scaling import ColumnScale, SharedScale, learn_scale
from ringfence.monitor.text import HashedText
from ringfence.queries import Inputs, count_rows
from ringfence_schemas.errors import InputError

LEAST_ROWS, MOST_ROWS = 20, 10_000
MOST_AXES, MOST_LANDMARKS, MOST_FEATURES = 512, 2_000, 1_000
_MOST_FADING = 200
_CHUNK = 2_048


class FeatureMap(msgspec.Struct, frozen=True, eq=False):
    """Scale, project, compare with landmarks by a Gaussian kernel, and whiten (kernel PCA).

    Privacy allows a linear layer only so many directions. The kernel's leading ones follow the
    clusters of the data, so each is worth more than a linear direction.
    """

    layout: TextLayout | TableLayout
    scale: SharedScale | ColumnScale | HashedText
    centre: np.ndarray
    axes: np.ndarray
    landmarks: np.ndarray
    mean: np.ndarray
    whitening: np.ndarray

    @classmethod
    def fit(cls, reference: Inputs, dimension: int) -> FeatureMap:
        """`dimension` directions are whitened, and some more fade out behind them."""
        if (count := count_rows(reference)) < LEAST_ROWS:
            raise InputError(f"a reference needs at least {LEAST_ROWS} rows, found {count}")
        reference = take(reference, np.random.default_rng(0).permutation(count)[:MOST_ROWS])
        layout = learn_layout(reference)
        rows = layout.prepare(reference)
        scale = (
            learn_scale(rows, layout) if isinstance(layout, TableLayout) else HashedText.fit(rows)
        )
        encoded = scale.encode(rows)
        centre = encoded.mean(axis=0)
        centred = encoded - centre
        if not centred.any():
            raise InputError("the reference's rows are all the same")
        axes = principal_axes(centred, min(MOST_AXES, len(rows)))
        axes *= _floored((centred @ axes).var(axis=0), dimension) ** -0.15
        axes /= np.sqrt((centred @ axes).var(axis=0).sum())
        points = _onto_sphere(centred @ axes, 0.5)
        landmarks = points[:MOST_LANDMARKS]
        kernel = _kernel(points, landmarks)
        mean = kernel.mean(axis=0)
        whitening = _whitening(kernel[: len(landmarks)], kernel - mean, dimension)
        return cls(layout, scale, centre, axes, landmarks, mean, whitening)

    @property
    def width(self) -> int:
        return int(self.whitening.shape[1]) + 1

    def apply(self, prepared: np.ndarray) -> np.ndarray:
        """Rows of length 1 whose last number is the intercept's. Each depends on its row alone."""
        features = np.empty((len(prepared), self.width), np.float32)
        for start in range(0, len(prepared), _CHUNK):
            encoded = self.scale.encode(prepared[start : start + _CHUNK])
            kernel = _kernel(_onto_sphere((encoded - self.centre) @ self.axes, 0.5), self.landmarks)
            features[start : start + _CHUNK] = _onto_sphere(
                (kernel - self.mean) @ self.whitening, 1
            )
        return features


def take(inputs: Inputs, rows: np.ndarray) -> Inputs:
    if isinstance(inputs, Mapping):
        return {name: column[rows] for name, column in inputs.items()}
    return inputs[rows]


def _onto_sphere(rows: np.ndarray, height: float) -> np.ndarray:
    """The added coordinate keeps a row's distance from the centre."""
    lifted = np.hstack([rows, np.full((len(rows), 1), height, rows.dtype)])
    return lifted / np.sqrt(np.vecdot(lifted, lifted))[:, None]


def _kernel(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """exp(−‖x − y‖²) on the unit sphere."""
    return np.exp(2 * (points @ landmarks.T - 1))


def _whitening(among_landmarks: np.ndarray, centred: np.ndarray, dimension: int) -> np.ndarray:
    values, vectors = np.linalg.eigh(among_landmarks)
    nystrom = vectors[:, values > 1e-3] / np.sqrt(values[values > 1e-3])
    mapped = centred @ nystrom
    variances, directions = np.linalg.eigh(mapped.T @ mapped / len(mapped))
    rank = int((variances > 1e-5 * variances[-1]).sum())
    kept = min(dimension + min(2 * dimension, _MOST_FADING), MOST_FEATURES, rank)
    variances, directions = variances[::-1][:kept], directions[:, ::-1][:, :kept]
    return nystrom @ (directions / np.sqrt(_floored(variances, dimension)))


def _floored(variances: np.ndarray, dimension: int) -> np.ndarray:
    return np.maximum(variances, variances[:dimension].min())
