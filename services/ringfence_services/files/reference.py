"""Reference inputs and profiles. A profile or a plain .npy loads without the table readers."""

from pathlib import Path

import numpy as np

from ringfence.profile import Profile
from ringfence.queries import Inputs, arrays_of
from ringfence_schemas.errors import InputError
from ringfence_services.files import matrix


def read_reference(path: str | Path) -> Inputs:
    """The inputs of a file. Its `label` column, and those of a query log, are not features."""
    if _first_bytes(path).startswith(matrix.MAGIC):
        return matrix.read_matrix(Path(path), path)
    from ringfence_services.files.labelled import read_sample

    return read_sample(path)


def load_profile(path: str | Path, encoder: str = "") -> Profile:
    """The profile saved in a file, or one fitted to the reference inputs in it."""
    inputs = None if holds_profile(path) else read_reference(path)
    try:
        if inputs is None:
            return Profile.from_bytes(Path(path).read_bytes())
        profile = Profile.fit(inputs, encoder=encoder)
        if all(map(_is_constant, arrays_of(inputs))):
            raise InputError("every row is the same, or empty; a reference shows what is ordinary")
        return profile
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def holds_profile(path: str | Path) -> bool:
    return Profile.is_profile(_first_bytes(path))


def _is_constant(rows: np.ndarray) -> bool:
    return all(np.all((row == rows[0]) | (row != row)) for row in rows)


def _first_bytes(path: str | Path) -> bytes:
    if not Path(path).is_file():  # what is read from a pipe is gone
        return b""
    with Path(path).open("rb") as file:
        return file.read(64)
