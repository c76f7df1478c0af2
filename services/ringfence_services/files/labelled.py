"""A whole file of inputs, with their labels if it has any."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from ringfence.queries import Inputs
from ringfence_services.files.blocks import blank
from ringfence_services.files.features import FeatureReader, categories
from ringfence_services.files.ordering import join
from ringfence_services.files.problems import Screen
from ringfence_services.files.shape import Shape
from ringfence_services.files.source import Source


def read_labelled(path: str | Path, shape: Shape | None = None) -> tuple[Inputs, np.ndarray | None]:
    """Labels are integers or floats if all of them are, and text otherwise."""
    inputs, table = read_whole(path, shape, labelled=True)
    if "label" not in table.column_names:
        return inputs, None
    for kind in (pa.int64(), pa.float64()):
        try:
            labels = table["label"].cast(kind).to_numpy()
        except pa.ArrowInvalid:
            continue
        return inputs, labels
    return inputs, table["label"].to_numpy()


def read_whole(
    path: str | Path, shape: Shape | None = None, *, labelled: bool = False
) -> tuple[Inputs, pa.Table]:
    source = Source(path)
    problems = source.problems
    features, parts = None, []
    for block in source.blocks():
        if features is None:
            features = FeatureReader(shape or Shape.infer(block, problems), block, problems)
            labelled = labelled and "label" in block.columns
        screen = Screen(block.lines, problems)
        columns = features.read(block, screen)
        if labelled:
            columns["label"] = categories(block.get("label"))
            screen.reject(blank(columns["label"]), lambda _: "the label is empty")
        parts.append(screen.keep(columns))
    problems.check(finished=True)
    assert features
    problems.show()
    table = join(parts)
    return features.inputs(table), table
