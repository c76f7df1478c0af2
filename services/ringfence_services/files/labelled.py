"""A whole file of inputs, with their labels if it has any."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from ringfence.queries import Inputs
from ringfence_services.files.blocks import as_text, blank
from ringfence_services.files.features import FeatureReader, categories
from ringfence_services.files.layout import Layout
from ringfence_services.files.problems import Screen
from ringfence_services.files.source import Source


def read_labelled(
    path: str | Path, layout: Layout | None = None
) -> tuple[Inputs, np.ndarray | None]:
    """Labels are integers or floats if all of them are, and text otherwise."""
    inputs, table = read_whole(path, layout, labelled=True)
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
    path: str | Path, layout: Layout | None = None, *, labelled: bool = False
) -> tuple[Inputs, pa.Table]:
    source = Source(path)
    problems = source.problems
    features, parts = None, []
    for block in source.blocks():
        if features is None:
            features = FeatureReader(layout or Layout.infer(block, problems), block, problems)
            labelled = labelled and "label" in block.columns
        screen = Screen(block.lines, problems)
        columns = features.read(block, screen)
        if labelled:
            columns["label"] = categories(block.get("label"))
            screen.reject(blank(as_text(columns["label"])), lambda _: "the label is empty")
        parts.append(screen.keep(columns))
    problems.check(finished=True)
    if features is None:
        raise problems.error("the file has no rows")
    problems.show()
    table = pa.concat_tables(parts, promote_options="permissive")
    return features.inputs(table), table
