"""What chance alone does in a model's ordinary traffic."""

import zlib

import msgspec
import numpy as np

from ringfence.collusion import probes
from ringfence.collusion.closeness import Closeness
from ringfence.collusion.grids import Grids
from ringfence.collusion.habitat import Habitat, in_dense_part
from ringfence.collusion.lens import Lens, gauge_of
from ringfence.collusion.marks import Marker, values_of
from ringfence.monitor.geometry import squared_distances
from ringfence.monitor.space import Space

MAX_ROWS = 5_000


class Baseline(msgspec.Struct, frozen=True, eq=False):
    """Calibrated on the reference. It holds summaries of many rows, and never a row."""

    lens: Lens
    closeness: Closeness
    grids: Grids
    habitat: Habitat
    probes: tuple[list[str], np.ndarray]  # attack families, and their probes' mean headings

    @classmethod
    def fit(
        cls,
        space: Space,
        prepared: np.ndarray,
        encoded: np.ndarray,
        coords: np.ndarray,
        *,
        robust: bool = False,
    ) -> "Baseline":
        """`robust` leaves out rows that look like attacks."""
        rng = np.random.default_rng(zlib.crc32(coords[:8].tobytes()))  # callers cannot know it
        kept = rng.permutation(len(coords))[:MAX_ROWS]
        if robust:
            kept = kept[_ordinary(space, coords[kept])]
        prepared, encoded, coords = prepared[kept], encoded[kept], coords[kept]
        marker = Marker.fit(values_of(prepared, encoded), probes.fleets(space, prepared), rng)
        lens = Lens.fit(encoded, coords, marker)
        traits = lens.traits(lens.draw(rng), prepared, encoded, coords)

        def scores(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            coords = space.project(rows)
            return coords, space.strangeness(coords), gauge_of(rows)

        shifted = probes.from_devices(space, prepared, rng)
        honest = np.r_[encoded, space.encode(shifted)] if len(shifted) else encoded
        habitat = Habitat.fit(*scores(honest), np.r_[: len(encoded), : len(shifted)])
        families, attacks = zip(*probes.attacks(space, prepared, rng), strict=True)
        strays = [habitat.assess(*scores(space.encode(rows))) for rows in attacks]
        return cls(
            lens,
            Closeness.fit(traits, len(lens.cells)),
            Grids.fit(traits["point"].astype(np.float32), rng),
            habitat,
            (list(families), np.array([rows["heading"].mean(0) for rows in strays])),
        )

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.grids.planes.tobytes() + self.lens.centre.tobytes())

    @property
    def trait_dtype(self) -> np.dtype:
        return self.lens.dtype


def _ordinary(space: Space, coords: np.ndarray) -> np.ndarray:
    """Rows that are not strange, not in sparse parts, and not unusually near an earlier row."""
    points = coords[:, :-1]
    nearest = np.empty(len(points), np.float32)
    for start in range(0, len(points), 500):
        squares = squared_distances(points[start : start + 500], points[: start + 500])
        squares[np.triu(np.ones(squares.shape, bool), start)] = np.inf
        nearest[start : start + 500] = squares.min(1)
    kept = (nearest >= 0.15 * np.quantile(nearest[1:], 0.6)) & (space.strangeness(coords) <= 1)
    kept[kept] = in_dense_part(coords[kept])
    return kept if kept.sum() >= len(kept) / 4 else np.ones(len(kept), bool)
