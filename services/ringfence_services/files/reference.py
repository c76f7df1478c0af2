"""Reference inputs and profiles. A saved profile loads without the table readers."""

from pathlib import Path
from typing import TYPE_CHECKING

from ringfence.queries import Inputs
from ringfence_schemas.errors import InputError

if TYPE_CHECKING:
    from ringfence.profile import Profile


def read_reference(path: str | Path) -> Inputs:
    """The inputs of a file. Its `label` column, and those of a query log, are not features."""
    from ringfence_services.files.labelled import read_whole

    return read_whole(path)[0]


def load_profile(path: str | Path, encoder: str = "", *, robust: bool = False) -> "Profile":
    """The profile saved in a file, or one fitted to the reference inputs in it."""
    from ringfence.profile import Profile

    saved = False
    if Path(path).is_file():
        with Path(path).open("rb") as file:
            saved = Profile.is_profile(file.read(64))
    inputs = None if saved else read_reference(path)
    try:
        if inputs is None:
            return Profile.from_bytes(Path(path).read_bytes())
        return Profile.fit(inputs, robust=robust, encoder=encoder)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
