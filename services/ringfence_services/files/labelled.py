"""A whole file of inputs, with their labels if it has any."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from ringfence.queries import Inputs
from ringfence_services.files.blocks import ROLES, blank
from ringfence_services.files.features import FeatureReader, categories
from ringfence_services.files.ordering import join
from ringfence_services.files.problems import Screen, listed
from ringfence_services.files.shape import Shape
from ringfence_services.files.source import Source

_EXPECTED = ("input", "label")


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
    if unused := [name for name in first.columns if name in ROLES and name not in _EXPECTED]:
        problems.note(f"these columns belong to a query log and are not features: {listed(unused)}")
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
