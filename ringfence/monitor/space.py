"""The space in which queries are compared, learned from reference inputs."""

from collections.abc import Mapping

import msgspec
import numpy as np

from ringfence.monitor import fitting, knowledge
from ringfence.monitor.backbones import Backbone, Pixels
from ringfence.monitor.features import Features
from ringfence.monitor.fitting import MIN_ROWS, Encoder
from ringfence.monitor.geometry import project
from ringfence.monitor.layout import Layout, TableLayout, TextLayout, as_array, learn_layout
from ringfence.monitor.scaling import ColumnScale
from ringfence.monitor.support import Support
from ringfence.queries import Inputs, count_rows
from ringfence_schemas.errors import InputError

MAX_ROWS = 10_000
MAX_BACKBONE_ROWS = 2_500
MAX_CELLS = 100_000_000
GAUGE_SCALE = 2**-10  # too small to disturb distances between encoded rows


class Space(msgspec.Struct, frozen=True, eq=False):
    """inputs → `prepare` → `encode` → `project` → `strangeness`, one row a query throughout."""

    layout: Layout
    backbone: Backbone | None
    encoder: Encoder
    centre: np.ndarray
    axes: np.ndarray
    support: Support
    features: Features

    @classmethod
    def fit(cls, inputs: Inputs, *, robust: bool = False, encoder: str = "") -> Space:
        """Deterministic. A large reference is sampled.

        `robust` leaves out rows that look like attacks. `encoder` names a public torch model.
        """
        inputs = _sample(inputs, MAX_BACKBONE_ROWS if encoder else MAX_ROWS)
        layout = learn_layout(inputs)
        rows, backbone, shown = layout.prepare(inputs), None, layout
        if encoder:
            backbone = Backbone(encoder, _pixels(rows, layout))
            rows = backbone.encode(rows)
            shown = TableLayout(rows.shape[1:])
        found = fitting.fit(fitting.ordinary(rows, shown) if robust else rows, shown)
        seen, held_out = found.coords[~found.held_out], found.coords[found.held_out]
        features = Features.fit(seen, linear=isinstance(found.encoder, ColumnScale))
        features = knowledge.calibrated(features, held_out)
        return cls(
            layout, backbone, found.encoder, found.centre, found.axes, found.support, features
        )

    @property
    def kind(self) -> str:
        """One of "text", "table" if some column holds categories, and "numeric"."""
        if isinstance(self.layout, TextLayout):
            return "text"
        return "table" if self.layout.levels else "numeric"

    @property
    def columns(self) -> tuple[str, ...]:
        return self.layout.names

    @property
    def inputs(self) -> int:
        """Values in a flattened row; 0 for text."""
        return 0 if isinstance(self.layout, TextLayout) else self.layout.width

    @property
    def categorical(self) -> tuple[bool, ...]:
        levels = {} if isinstance(self.layout, TextLayout) else self.layout.levels
        return tuple(at in levels for at in range(self.inputs))

    @property
    def width(self) -> int:
        return int(self.axes.shape[1]) + 1

    @property
    def is_slow(self) -> bool:
        """Whether `encode` runs a torch model, and so is too slow for an event loop."""
        return self.backbone is not None

    @property
    def unit(self) -> float:
        """The typical distance between two unrelated rows in `coords[:, :-1]`."""
        return self.support.unit

    def prepare(self, inputs: Inputs) -> np.ndarray:
        """Texts as a 1-D object array, anything else as a float32 matrix. Raises `InputError`."""
        return self.layout.prepare(inputs)

    def encode(self, prepared: np.ndarray) -> np.ndarray:
        """Dense float32 rows. The last column is tiny, and carries the row's worst gauge."""
        rows = self.backbone.encode(prepared) if self.backbone else prepared
        dense, gauges = self.encoder.assess(rows)
        worst = self.support.worst(gauges) * GAUGE_SCALE
        return np.concatenate([dense, worst[:, None]], axis=1, dtype=np.float32)

    def project(self, encoded: np.ndarray) -> np.ndarray:
        """Principal coordinates, then the length of what they leave out, or of a flaw."""
        coords = project(encoded[:, :-1] - self.centre, self.axes)
        residual = coords[:, -1]
        np.maximum(residual, self.support.flaw(encoded[:, -1] / GAUGE_SCALE), out=residual)
        return coords

    def strangeness(self, coords: np.ndarray) -> np.ndarray:
        """Above 1 is off-support, as about one ordinary row in a thousand is."""
        return self.support.strangeness(coords)


def _pixels(rows: np.ndarray, layout: Layout) -> Pixels | None:
    if isinstance(layout, TextLayout):
        return None
    if layout.levels:
        raise InputError("a torch encoder reads images or text, not a table of categories")
    return Pixels.learn(rows, layout.shape)


def _sample(inputs: Inputs, most: int) -> Inputs:
    """Shuffled, since references are often sorted."""
    if (count := count_rows(inputs)) < MIN_ROWS:
        raise InputError(f"a reference needs at least {MIN_ROWS} rows, found {count}")
    named = inputs if isinstance(inputs, Mapping) else {"": inputs}
    columns = {name: as_array(column) for name, column in named.items()}
    if any(len(column) != count for column in columns.values()):
        raise InputError("the columns have different numbers of rows")
    width = sum(column[:1].size for column in columns.values())
    most = max(min(most, MAX_CELLS // max(width, 1)), MIN_ROWS)
    order = np.random.default_rng(0).permutation(count)[:most]
    sampled = {name: column[order] for name, column in columns.items()}
    return sampled if isinstance(inputs, Mapping) else sampled[""]
