import itertools

import pytest


@pytest.fixture(scope="session")
def save(tmp_path_factory):
    """Writes a file whose name gives no hint of its format."""
    folder, names = tmp_path_factory.mktemp("files"), itertools.count()

    def save(content):
        path = folder / str(next(names))
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
