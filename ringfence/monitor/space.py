"""The space in which queries are compared, learned from reference inputs."""

from collections.abc import Mapping

import msgspec
import numpy as np

from ringfence.monitor.features import Features
from ringfence.monitor.geometry import principal_axes
from ringfence.monitor.layout import TableLayout, TextLayout, learn_layout
from ringfence.monitor.scaling import ColumnScale, SharedScale, learn_scale
from ringfence.monitor.support import Support
from ringfence.monitor.text import HashedText
from ringfence.queries import Inputs, count_rows
from ringfence_schemas.errors import InputError

COMPONENTS = 48
MIN_ROWS = 20
MAX_ROWS = 10_000


class Space(msgspec.Struct, frozen=True, eq=False):
    """inputs → `prepare` → `encode` → `project` → `strangeness`, one row a query throughout."""

    layout: TextLayout | TableLayout
    encoder: SharedScale | ColumnScale | HashedText
    centre: np.ndarray
    axes: np.ndarray
    support: Support
    features: Features
    unit: float  # typical distance between two unrelated rows in `coords[:, :-1]`

    @classmethod
    def fit(cls, inputs: Inputs, *, robust: bool = False, encoder: str = "") -> "Space":
        if (count := count_rows(inputs)) < MIN_ROWS:
            raise InputError(f"a reference needs at least {MIN_ROWS} rows, found {count}")
        order = np.random.default_rng(0).permutation(count)[:MAX_ROWS]
        if isinstance(inputs, Mapping):
            inputs = {name: column[order] for name, column in inputs.items()}
        else:
            inputs = inputs[order]
        layout = learn_layout(inputs)
        rows = layout.prepare(inputs)
        coding = (
            HashedText.fit(rows) if isinstance(layout, TextLayout) else learn_scale(rows, layout)
        )
        encoded = coding.encode(rows)
        centre = encoded.mean(0)
        held = len(rows) // 3
        axes = principal_axes(encoded[held:] - centre, min(COMPONENTS, len(rows) // 4))
        coords = _project(encoded - centre, axes)
        unit = float(np.sqrt(2 * coords[:, :-1].var(0).sum())) or 1.0
        return cls(
            layout, coding, centre, axes, Support.fit(coords[:held]), Features.fit(coords), unit
        )

    @property
    def kind(self) -> str:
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

    def prepare(self, inputs: Inputs) -> np.ndarray:
        """Texts as a 1-D object array, anything else as a float32 matrix. Raises `InputError`."""
        return self.layout.prepare(inputs)

    def encode(self, prepared: np.ndarray) -> np.ndarray:
        return self.encoder.encode(prepared)

    def project(self, encoded: np.ndarray) -> np.ndarray:
        """Principal coordinates, then the length of what they leave out."""
        return _project(encoded - self.centre, self.axes)

    def strangeness(self, coords: np.ndarray) -> np.ndarray:
        """Above 1 is off-support."""
        return self.support.strangeness(coords)


def _project(centred: np.ndarray, axes: np.ndarray) -> np.ndarray:
    inner = centred @ axes
    rest = np.vecdot(centred, centred) - np.vecdot(inner, inner)
    return np.concatenate([inner, np.sqrt(np.maximum(rest, 0))[:, None]], axis=1)
