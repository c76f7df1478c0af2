"""Opens a file, whatever its format and compression, and hands out its rows in blocks."""

import io
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ringfence_schemas.errors import InputError
from ringfence_services.files import matrix
from ringfence_services.files.blocks import BLOCK_BYTES, ROLES, Block, folded
from ringfence_services.files.delimited import read_delimited
from ringfence_services.files.json_lines import read_json_lines
from ringfence_services.files.problems import ONE_DOCUMENT, Problems, listed, quoted

CODECS = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"BZh": "bz2",
    b"\x04\x22\x4d\x18": "lz4",
}
_NOT_TABLES = {
    rb"[^\n]*[\0-\x08]|\x89PNG": "not Parquet, JSON Lines, CSV or .npy; text must be UTF-8",
    rb"(?i)<(!doctype|html|\?xml)": "this is a web page or XML, not a table",
    rb"\[\s*\{|[\[{]\s*\n": ONE_DOCUMENT,
}
_DAMAGED = (pa.ArrowException, OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)


class Source:
    """A file that can be read more than once. Its format comes from its bytes, not its name."""

    def __init__(self, path: str | Path, columns: Mapping[str, str] | None = None) -> None:
        self.problems = Problems(path)
        self._renamed = columns or {}
        self._roles = {role: role for role in ROLES if role not in self._renamed}
        self._roles |= {folded(name): role for role, name in self._renamed.items()}
        self._path = Path(path)
        self._path.stat()
        if self._path.is_dir():
            raise self.problems.error("this is a folder; name one file")
        if not self._path.is_file():  # a pipe
            with self._path.open("rb") as pipe:
                self._copy(pipe)
        with self._reading(), self._open() as stream:
            self._head = stream.read(4096)
            self.is_parquet = self._head.startswith(b"PAR1")
            binary = self.is_parquet or self._head.startswith(matrix.MAGIC)
            if binary and self._magic() != self._head[:8]:  # these need random access
                with self._open() as whole:
                    self._copy(whole)

    def matrix(self) -> np.ndarray | None:
        """The whole array, if the file is a .npy. It then has no blocks."""
        found = self._head.startswith(matrix.MAGIC)
        return matrix.read_matrix(self._path, self.problems.path) if found else None

    def blocks(self, only: Collection[str] = ()) -> Iterator[Block]:
        """Known columns come under their standard names. With `only`, others may be left out."""
        empty = True
        with self._reading():
            for block in self._raw_blocks(only):
                if len(block.lines):
                    if empty and not only:
                        self._check_renamed(list(block.columns))
                    empty = False
                    yield Block(self._named(block.columns), block.lines)
        if empty and not only:
            self.problems.check(finished=True)
            raise self.problems.error("the file has no rows")

    def _raw_blocks(self, only: Collection[str]) -> Iterator[Block]:
        text = self._head.removeprefix(b"\xef\xbb\xbf").lstrip()
        if self.is_parquet:
            self.problems.unit = "row"
            return self._parquet(only)
        if text.startswith(matrix.MAGIC):
            raise self.problems.error("a .npy matrix has no columns `ts` and `account`")
        for start, cause in _NOT_TABLES.items():
            if re.match(start, text):
                raise self.problems.error(cause)
        if any(line.startswith(b"{") for line in text.splitlines()[:2]) and b'":' in text:
            return read_json_lines(self._open(), self.problems)
        return read_delimited(self._open, self.problems)

    def _check_renamed(self, present: list[str]) -> None:
        for name in self._renamed.values():
            if folded(name) not in map(folded, present):
                raise self.problems.error(f"--column: no {quoted(name)} among {listed(present)}")

    def _named(self, columns: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        named = {}
        for written, column in columns.items():
            name = self._roles.get(folded(written), written.strip())
            if name in ROLES and folded(written) not in self._roles:
                continue  # another column was named for this role
            if name in named:
                raise self.problems.error(f"two columns are named {quoted(name)}; rename one")
            if isinstance(column, pa.ExtensionArray):
                column = column.storage
            named[name] = column.dictionary_decode() if hasattr(column, "dictionary") else column
        if isinstance(named.get("input"), pa.StructArray):  # features by name, inside `input`
            features = named.pop("input")
            named = {name: column for name, column in named.items() if name in ROLES}
            named = dict(zip(features.type.names, features.flatten(), strict=True)) | named
        return named

    def _parquet(self, only: Collection[str]) -> Iterator[Block]:
        with pq.ParquetFile(self._path, buffer_size=1 << 20, pre_buffer=False) as file:
            names = file.schema_arrow.names
            if only:
                names = [name for name in names if self._roles.get(folded(name)) in only]
            # Encoded sizes say little about decoded ones, so a few rows are weighed first.
            sample = next(file.iter_batches(16, columns=names, use_threads=False), None)
            if not sample:
                return
            rows = int(np.clip(BLOCK_BYTES * len(sample) // max(sample.nbytes, 1), 16, 1 << 16))
            line = 1
            for batch in file.iter_batches(rows, columns=names, use_threads=False):
                columns = dict(zip(batch.schema.names, batch.columns, strict=True))
                yield Block(columns, np.arange(line, line + len(batch)))
                line += len(batch)

    def _magic(self) -> bytes:
        with self._path.open("rb") as file:
            return file.read(8)

    def _open(self) -> BinaryIO:
        magic = self._magic()
        for prefix, codec in CODECS.items():
            if magic.startswith(prefix):
                return io.BufferedReader(pa.input_stream(str(self._path), compression=codec))
        if magic.startswith(b"\xfd7zXZ"):
            return cast(BinaryIO, lzma.open(self._path))
        if magic.startswith(b"PK\x03\x04"):
            return self._only_member()
        return self._path.open("rb")

    def _only_member(self) -> BinaryIO:
        with zipfile.ZipFile(self._path) as archive:
            names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
            if "[Content_Types].xml" in names:
                raise self.problems.error("this is a workbook; save the sheet as CSV")
            if len(names) != 1:
                raise self.problems.error(f"the archive holds {len(names)} files; unpack one")
            try:
                return cast(BinaryIO, archive.open(names[0]))
            except RuntimeError as error:  # a password, or a rare compression method
                raise self.problems.error(str(error)) from None

    def _copy(self, stream: BinaryIO) -> None:
        copy = tempfile.NamedTemporaryFile(prefix="ringfence-")  # noqa: SIM115
        shutil.copyfileobj(stream, copy)
        copy.flush()
        self._temporary, self._path = copy, Path(copy.name)  # removed with this object

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except RecursionError:
            raise self.problems.error("a value is nested too deeply") from None
        except UnicodeDecodeError as error:
            near = error.object[max(0, error.start - 20) : error.end + 10]
            raise self.problems.error(f"not UTF-8 near {near!r}; save the file as UTF-8") from None
        except _DAMAGED as error:
            if "straddl" in str(error):  # Arrow's word for a row longer than its block
                cause = f"a row runs on for over {BLOCK_BYTES >> 20} MB; is a quote missing?"
                raise self.problems.error(cause) from None
            raise self.problems.error(f"cannot be read; is it cut off? ({error})") from None
