"""Where honest rows live: how surprising a row is, and in which direction it strays."""

import msgspec
import numpy as np

from ringfence.monitor.geometry import cluster

MAX_REGIONS = 16
FOLDS = 4
TRIMMED_TAIL = 1.25  # trimming attacks away takes the farthest honest rows too
MOST_SURPRISE = 3.5
LEVELS = np.linspace(0, MOST_SURPRISE, 15)
TAIL = 8.0  # degrees of freedom of each region's t distribution

Located = tuple[np.ndarray, np.ndarray, np.ndarray]


def stray_dtype(width: int) -> np.dtype:
    return np.dtype(
        [
            ("heading", "f4", (width,)),  # for honest rows, standard normal along any direction
            ("surprise", "f4"),  # -log10 of the share of honest rows that are as far out
            ("reach", "f4"),  # how far out, without bound; 1 is the most surprising
            ("region", "i4"),
        ]
    )


class Regions(msgspec.Struct, frozen=True, eq=False):
    """Clusters with their own covariance, side by side so that one product whitens for all."""

    whiten: np.ndarray
    shift: np.ndarray
    volume: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, labels: np.ndarray) -> Regions:
        width = points.shape[1]
        groups = [points[labels == at].astype(np.float64) for at in range(labels.max() + 1)]
        groups = [group if len(group) > 2 else points.astype(np.float64) for group in groups]
        scatters = [(group - group.mean(0)).T @ (group - group.mean(0)) for group in groups]
        pooled = np.sum(scatters, axis=0) / sum(map(len, groups))
        pooled += np.eye(width) * (0.01 * np.trace(pooled) / width + 1e-6)
        whiten, shift, volume, prior = [], [], [], 0.3 * width + 2
        for group, scatter in zip(groups, scatters, strict=True):
            size = max(np.trace(scatter) / len(group) / np.trace(pooled), 0.1)
            values, axes = np.linalg.eigh((scatter + prior * size * pooled) / (len(group) + prior))
            # The symmetric root keeps directions comparable from one region to the next.
            whiten.append(axes / np.sqrt(values) @ axes.T)
            shift.append(group.mean(0) @ whiten[-1])
            volume.append(np.log(values).sum() / (width + TAIL))
        return cls(*(np.hstack(part).astype(np.float32) for part in (whiten, shift, volume)))

    def locate(self, points: np.ndarray) -> Located:
        """Each point's likeliest region, its whitened offset there, and that offset's length."""
        white = points @ self.whiten
        white -= self.shift
        white = white.reshape(len(points), len(self.volume), len(self.whiten))
        squares = np.einsum("ijk,ijk->ij", white, white)
        region = (np.log(squares + TAIL) + self.volume).argmin(1)
        pick = np.arange(len(points)), region
        return region, white[pick], np.sqrt(squares[pick]) + 1e-6


class Habitat(msgspec.Struct, frozen=True, eq=False):
    regions: Regions
    usual: np.ndarray  # radius, by region: a shop that sells the varied kind is not surprising
    radii: np.ndarray  # at each of `LEVELS`
    strangeness: np.ndarray  # likewise
    gauges: np.ndarray  # likewise

    @classmethod
    def fit(
        cls,
        coords: np.ndarray,
        strangeness: np.ndarray,
        gauge: np.ndarray,
        origin: np.ndarray,
        trimmed: bool,
    ) -> tuple[Habitat, np.ndarray]:
        """Also assesses each row as if new. Those of one `origin` are versions of one row."""
        points = np.ascontiguousarray(coords[:, :-1])
        count = int(np.clip((origin.max() + 1) // (2 * points.shape[1] + 20), 1, MAX_REGIONS))
        labels = cluster(points, count)[1]
        for _ in range(2):
            labels = np.unique(Regions.fit(points, labels).locate(points)[0], return_inverse=True)[
                1
            ]
        regions = Regions.fit(points, labels)
        region, radius = np.empty(len(points), np.intp), np.empty(len(points))
        white = np.empty_like(points)
        for fold in range(FOLDS):
            held = origin % FOLDS == fold
            others = Regions.fit(points[~held], labels[~held])
            region[held], white[held], radius[held] = others.locate(points[held])
        overall = np.median(radius)
        usual = np.array(
            [
                np.quantile(np.r_[radius[region == at], [overall] * 5], 0.75)
                for at in range(len(regions.volume))
            ]
        )
        radii = _quantiles(radius / usual[region]) * (TRIMMED_TAIL if trimmed else 1)
        # The space has seen these rows, so only its own limit says how strange fresh ones get.
        strange = np.maximum(_quantiles(strangeness), 1 + 0.1 * (LEVELS - 2.5))
        # Some gauges hardly ever move, and then a little movement must not mean much.
        least = np.median(gauge) + 0.3 * (LEVELS - 1.5)
        gauges = np.maximum(_quantiles(gauge - gauge.min()) + gauge.min() + 1e-3, least)
        habitat = cls(regions, usual.astype(np.float32), radii, strange, gauges)
        return habitat, habitat._strays((region, white, radius), strangeness, gauge)

    def assess(self, coords: np.ndarray, strangeness: np.ndarray, gauge: np.ndarray) -> np.ndarray:
        """One record of `stray_dtype` a row."""
        return self._strays(self.regions.locate(coords[:, :-1]), strangeness, gauge)

    def _strays(self, located: Located, strangeness: np.ndarray, gauge: np.ndarray) -> np.ndarray:
        region, white, radius = located
        relative = radius / self.usual[region]
        # These two are not judged by region, so a narrow shop may score high on all its rows.
        strange = np.interp(strangeness, self.strangeness, LEVELS) - 0.3
        gauged = np.interp(gauge, self.gauges, LEVELS) * 1.3 - 1
        surprise = np.maximum(np.interp(relative, self.radii, LEVELS), np.maximum(strange, gauged))
        strays = np.empty(len(white), stray_dtype(white.shape[1] + 1))
        strays["region"], strays["surprise"] = region, surprise
        strays["reach"] = np.maximum(relative / self.radii[-1], strangeness / self.strangeness[-1])
        heading = strays["heading"]
        heading[:, :-1] = white * (white.shape[1] ** 0.5 / radius)[:, None]
        heading[:, -1] = np.maximum(surprise - 1, 0) * 1.2  # noise strays in no fixed direction
        return strays


def _quantiles(scores: np.ndarray) -> np.ndarray:
    """The score at each of `LEVELS`. Past the data, each decade adds what the last one did."""
    known = min(max(np.log10(len(scores) / 10), 0.5), MOST_SURPRISE)
    values = np.quantile(scores, 1 - 10.0 ** -np.minimum(LEVELS, known))
    decade = values[-1] - np.quantile(scores, 1 - 10.0 ** -max(known - 1, 0))
    beyond = np.maximum(LEVELS - known, 0) * max(decade, 0.1 * values[-1])
    return values + beyond + LEVELS * 1e-3 * (values[-1] + 1e-3)
