"""A whole file of inputs, with their labels if it has any."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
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
    labels = table["label"]
    for kind in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            labels = labels.cast(kind)
            break
    return inputs, labels.to_numpy()


def read_whole(path: str | Path, shape: Shape | None, *, labelled: bool) -> tuple[Inputs, pa.Table]:
    """The inputs, and a table in which any `label` is still text."""
    source = Source(path)
    if (matrix := source.matrix()) is not None:
        return matrix, pa.table({})
    features, parts = _read(source, shape, labelled=labelled)
    table = join(list(parts))
    return features.inputs(table), table


def read_sample(path: str | Path, memory: int = 512 << 20) -> Inputs:
    """All of a file's inputs, or an even sample of them if they would not fit in `memory`."""
    source = Source(path)
    if (matrix := source.matrix()) is not None:
        return matrix
    features, parts = _read(source, None, labelled=False)
    random = np.random.default_rng(0)
    held: list[pa.Table] = []
    share = 1.0
    for part in parts:
        held.append(part if share == 1 else part.filter(random.random(len(part)) < share))
        if sum(table.nbytes for table in held) > memory:
            held = [table.filter(random.random(len(table)) < 0.5) for table in held]
            share /= 2
    return features.inputs(join(held))


def _read(
    source: Source, shape: Shape | None, *, labelled: bool
) -> tuple[FeatureReader, Iterator[pa.Table]]:
    problems, blocks = source.problems, source.blocks()
    first = next(blocks)
    features = FeatureReader(shape or Shape.infer(first, problems), first, problems)

    def parts() -> Iterator[pa.Table]:
        for block in chain([first], blocks):
            screen = Screen(block.lines, problems)
            columns = features.read(block, screen)
            if labelled and "label" in first.columns:
                columns["label"] = categories(block.get("label"))
                screen.reject(blank(columns["label"]), lambda _: "the label is empty")
            yield screen.keep(columns)
        problems.check(finished=True)
        problems.show()

    return features, parts()
