"""Keeps Arrow from importing pandas, which takes longer than scanning a small log.

Arrow looks for pandas once, on its first conversion. It looks again only if asked for a DataFrame.
"""

import sys

import pyarrow as pa


class _NoPandas:
    @staticmethod
    def find_spec(name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def start_arrow() -> None:
    finder = _NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)
