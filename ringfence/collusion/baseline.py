"""What chance alone does in a model's ordinary traffic."""

import zlib

import msgspec
import numpy as np

from ringfence.collusion import probes
from ringfence.collusion.closeness import Closeness
from ringfence.collusion.grids import Grids
from ringfence.collusion.habitat import Habitat
from ringfence.collusion.lens import Lens, gauge_of
from ringfence.collusion.marks import Marker, values_of
from ringfence.collusion.minorities import Minorities
from ringfence.collusion.robust import ordinary
from ringfence.monitor.space import Space

MAX_ROWS = 5_000


class Baseline(msgspec.Struct, frozen=True, eq=False):
    """Calibrated on the reference. It holds summaries of many rows, and never a row."""

    lens: Lens
    closeness: Closeness
    grids: Grids
    habitat: Habitat
    minorities: Minorities
    probes: tuple[list[str], np.ndarray]  # attack families, and their probes' mean headings
    robust: bool  # so it may have left out honest kinds of row too

    @classmethod
    def fit(
        cls,
        space: Space,
        prepared: np.ndarray,
        encoded: np.ndarray,
        coords: np.ndarray,
        senders: np.ndarray | None = None,
    ) -> Baseline:
        """Rows that may hold attacks come with their `senders`, and those are left out."""
        rng = np.random.default_rng(zlib.crc32(coords[:8].tobytes()))  # callers cannot know it
        kept = rng.permutation(len(coords))[:MAX_ROWS]
        trimmed = False
        if senders is not None:
            usual, trimmed = ordinary(coords[kept], space.strangeness(coords[kept]), senders[kept])
            kept = kept[usual]
        prepared, encoded, coords = prepared[kept], encoded[kept], coords[kept]
        marker = Marker.fit(values_of(prepared, encoded), probes.fleets(space, prepared), rng)
        lens = Lens.fit(encoded, coords, marker, space.kind == "text")
        traits = lens.traits(lens.draw(rng), prepared, encoded, coords)

        def scores(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            coords = space.project(rows)
            return coords, space.strangeness(coords), gauge_of(rows)

        shifted = probes.from_devices(space, prepared, rng)
        honest = np.r_[encoded, space.encode(shifted)] if len(shifted) else encoded
        origin = np.r_[: len(encoded), : len(shifted)]
        habitat, held_out = Habitat.fit(*scores(honest), origin, trimmed)
        families, attacks = zip(*probes.attacks(space, prepared, rng), strict=True)
        strays = [habitat.assess(*scores(space.encode(rows))) for rows in attacks]
        return cls(
            lens,
            Closeness.fit(traits, lens, space.categorical.count(False) or lens.dims, trimmed),
            Grids.fit(traits["point"].astype(np.float32), rng),
            habitat,
            Minorities.fit(held_out[: len(encoded)]),
            (list(families), np.array([rows["heading"].mean(0) for rows in strays])),
            senders is not None,
        )

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.grids.planes.tobytes() + self.lens.centre.tobytes())

    @property
    def trait_dtype(self) -> np.dtype:
        return self.lens.dtype
