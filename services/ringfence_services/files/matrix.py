"""numpy's own format, read without the table readers so that the rows keep their shape."""

from pathlib import Path
from tokenize import TokenError

import numpy as np

from ringfence_schemas.errors import InputError

MAGIC = np.lib.format.MAGIC_PREFIX


def read_matrix(path: Path, name: str | Path) -> np.ndarray:
    """The file is mapped, so it may be larger than memory."""
    try:
        matrix = np.asarray(np.lib.format.open_memmap(path, "r"))
    except (ValueError, SyntaxError, TypeError, OverflowError, TokenError) as error:
        raise InputError(f"{name}: not a whole .npy array of numbers or text ({error})") from None
    if matrix.dtype.kind not in "biufU" or not matrix.ndim:
        raise InputError(f"{name}: expected rows of numbers or text, found {matrix.dtype}")
    return matrix.astype(object) if matrix.dtype.kind == "U" else matrix
