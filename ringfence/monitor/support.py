"""Where ordinary rows lie, and how far outside that a row is."""

from functools import reduce

import msgspec
import numpy as np

from ringfence.monitor.geometry import cluster

CLUSTERS = 12
FALSE_ALARMS = 2e-4  # for each score
LEAST_MARGIN = 2.2  # a Gaussian's rows lie this much beyond their median distance once in 1,000
LEAST_RESIDUAL = 2.0  # lets pass one unseen category, or a change in a constant column


class Mixture(msgspec.Struct, frozen=True, eq=False):
    """Gaussian clusters, stacked so that one product scores them all."""

    whiten: np.ndarray
    shift: np.ndarray
    toll: np.ndarray  # for belonging to a wide or rare cluster

    @classmethod
    def fit(cls, points: np.ndarray) -> Mixture:
        count, width = points.shape
        labels = cluster(points, min(CLUSTERS, 1 + count // (4 * width + 20)))[1]
        for _ in range(2):
            labels = cls._of(points, labels).costs(points).argmin(0)
        return cls._of(points, labels)

    @classmethod
    def _of(cls, points: np.ndarray, labels: np.ndarray) -> Mixture:
        power = points.var(0, np.float64)
        prior_rows = 0.3 * len(power) + 1
        blur = np.eye(len(power)) * (0.01 * power.mean() + 1e-3)
        whiten, shift, toll = [], [], []
        sizes = np.bincount(labels)
        for label in np.flatnonzero(sizes >= min(3, int(sizes.max()))):
            members = points[labels == label].astype(np.float64)
            centre = members.mean(0)
            scatter = (members - centre).T @ (members - centre) + np.diag(prior_rows * power)
            root = np.linalg.cholesky(scatter / (len(members) + prior_rows) + blur)
            whiten.append(np.linalg.inv(root))
            shift.append(whiten[-1] @ centre[:, None])
            toll.append(2 * (np.log(root.diagonal()).sum() - np.log(len(members))))
        parts = np.vstack(whiten), np.vstack(shift), np.array(toll)[:, None] - min(toll)
        return cls(*(part.astype(np.float32) for part in parts))

    def costs(self, points: np.ndarray) -> np.ndarray:
        """Clusters x points: twice the negative log-likelihood, less a constant."""
        white = self.whiten @ points.T
        white -= self.shift
        white = white.reshape(len(self.toll), points.shape[1], len(points))
        return np.einsum("cdn,cdn->cn", white, white) + self.toll


class Support(msgspec.Struct, frozen=True, eq=False):
    """Limits on a few scores, each set where held-out rows' scores run out.

    distance: from the nearest cluster. residual: what the principal axes leave out.
    roughness: the residual beside what they keep, which gives noise away. gauges: the encoder's.
    """

    mixture: Mixture
    unit: float  # typical distance between two unrelated rows
    distance: float = 1
    residual: float = 1
    roughness: float = 1
    gauges: tuple[tuple[float, float], ...] = ()  # each one's limit, and how far above usual it is

    @classmethod
    def uncalibrated(cls, coords: np.ndarray) -> Support:
        points = coords[:, :-1]
        return cls(Mixture.fit(points), float(np.sqrt(2 * points.var(0).sum())) or 1.0)

    def scores(self, coords: np.ndarray, gauges: list[np.ndarray]) -> np.ndarray:
        points, residual = coords[:, :-1], coords[:, -1]
        roughness = residual / self._reach(points)
        return np.column_stack([self._distance(points), residual, roughness, *gauges])

    def calibrated(self, held_out_scores: np.ndarray, own_scores: np.ndarray) -> Support:
        """A small reference's own rows lie further along its axes than new ones. Both must pass."""
        limits = np.maximum(_limits(held_out_scores), _limits(own_scores)).tolist()
        usual = np.median(held_out_scores, axis=0).tolist()
        gauges = tuple((a, a - b) for a, b in zip(limits[3:], usual[3:], strict=True))
        return Support(self.mixture, self.unit, limits[0], limits[1], limits[2], gauges)

    def worst(self, gauges: list[np.ndarray]) -> np.ndarray:
        """How far each row's worst gauge is past its limit, where a usual one is at -1."""
        paired = zip(gauges, self.gauges, strict=True)
        return reduce(np.maximum, [(gauge - limit) / margin for gauge, (limit, margin) in paired])

    def flaw(self, worst: np.ndarray) -> np.ndarray:
        """The residual that stands for a gauge: none until it nears its limit."""
        return np.interp(worst, (-0.1, 0.05), (0, 1.5 * self.residual))

    def strangeness(self, coords: np.ndarray) -> np.ndarray:
        """The square of the largest score, each as a share of its limit."""
        points = coords[:, :-1]
        allowed = np.minimum(self._reach(points) * self.roughness, self.residual)
        left_out = coords[:, -1] / np.maximum(allowed, LEAST_RESIDUAL)
        return np.square(np.maximum(self._distance(points) / self.distance, left_out))

    def _distance(self, points: np.ndarray) -> np.ndarray:
        return np.sqrt(np.minimum.reduce(self.mixture.costs(points)))

    def _reach(self, points: np.ndarray) -> np.ndarray:
        return np.sqrt(np.vecdot(points, points) + self.unit**2 / 2)


def _limits(scores: np.ndarray) -> np.ndarray:
    usual = np.median(scores, axis=0)
    # Scores that hardly vary in the reference still get some room.
    floors = usual[0] + LEAST_MARGIN, LEAST_RESIDUAL, 0.01
    least = [*np.maximum(1.15 * usual[:3], floors), *usual[3:] + 1]
    return np.maximum(usual + _tail(scores - usual), least)


def _tail(excess: np.ndarray) -> np.ndarray:
    """Each column's `FALSE_ALARMS` quantile, extrapolated from its largest values.

    Excesses over the median, raised to the power 1.5, are taken to have an exponential tail: one
    between a Gaussian's and an exponential's.
    """
    ranked = np.sort(np.maximum(excess, 0) ** 1.5, axis=0)[::-1]
    top = max(len(ranked) // 200, min(8, len(ranked) // 3))
    decay = ranked[:top].mean(0) - ranked[top]
    limit = ranked[top] + decay * np.log(top / len(ranked) / FALSE_ALARMS)
    # A gap below a small group of outliers would pass for a long tail, hence the cap.
    cap = np.maximum(excess.max(0), 0) * (1 + 4 / np.sqrt(len(excess)))
    return 1.02 * np.minimum(limit ** (1 / 1.5), cap)  # a little over, since discrete scores tie
