"""Keeps a sample of live inputs, from which `fit` can learn a profile."""

import logging
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

import msgspec

from ringfence.queries import Inputs, count_rows

ROWS_AN_ACCOUNT = 200  # so that no one caller shapes the profile
MOST_ROWS = 20_000
MOST_BYTES = 2**30

log = logging.getLogger(__name__)


class Capture:
    """Appends to `MODEL.jsonl`. These are raw inputs, so only their owner may read the files."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._folder = folder
        self._taken: Counter[tuple[str, str]] = Counter()
        self._rows: Counter[str] = Counter()

    def __call__(self, model: str, account: str, inputs: Inputs) -> None:
        room = min(ROWS_AN_ACCOUNT - self._taken[model, account], MOST_ROWS - self._rows[model])
        count = min(room, count_rows(inputs))
        if count <= 0:
            return
        columns = inputs if isinstance(inputs, Mapping) else {"input": inputs}
        cells = [
            column[:count].reshape(count, -1).squeeze(1 if column[0:1].size == 1 else ()).tolist()
            for column in columns.values()
        ]
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]
        path = self._folder / f"{quote(model, safe='')}.jsonl"
        try:
            with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(msgspec.json.Encoder().encode_lines(rows))
                full = file.tell() >= MOST_BYTES
        except (OSError, UnicodeError) as error:
            log.warning("cannot capture inputs in %s: %s", path, type(error).__name__)
            full = isinstance(error, OSError)
        self._taken[model, account] += count
        self._rows[model] = MOST_ROWS if full else self._rows[model] + count
