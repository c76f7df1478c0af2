"""The Faust table of sketches: RocksDB on disk, one database a partition, a changelog in Kafka.

Faust writes a table one key at a time, to the disk first, and lets a paused worker overwrite its
successor. Here the changelog is written in fenced transactions. The disk may run ahead of one,
since it is thrown away when a transaction fails.
"""

import asyncio
import shutil
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

import faust
from faust.stores import rocksdb
from faust.types import TP
from rocksdict import WriteBatch

from ringfence_streams.agents.shelves import Changes

# For each partition. Both fill slowly and never shrink, and the system caches the files anyway.
ROCKSDB = {"block_cache_size": 2 * 2**20, "write_buffer_size": 4 * 2**20, "max_open_files": 128}


class Store(rocksdb.Store):  # type: ignore[misc]
    def read(self, partition: int, keys: list[bytes]) -> list[bytes | None]:
        return self._dbs[partition].get(keys)

    def keys_from(self, partition: int, prefix: bytes) -> Iterator[bytes]:
        for key in self._dbs[partition].keys(from_key=prefix):
            if not key.startswith(prefix):
                return
            yield key

    def write(self, partition: int, changes: Changes) -> None:
        batch = WriteBatch(raw_mode=True)
        for key, value in changes.items():
            batch.delete(key) if value is None else batch.put(key, value)
        self._dbs[partition].write(batch)

    def mark(self, partition: int, offset: int) -> None:
        """Note that the disk holds the changelog up to `offset`."""
        self.write(partition, {self.offset_key: str(offset).encode()})

    async def purge(self, partition: int) -> None:
        """Rewrite the files, so that deleted values leave the disk."""
        await asyncio.to_thread(self._dbs[partition].compact_range, None, None)

    def apply_changelog_batch(self, batch: Iterable[Any], **_codecs: object) -> None:
        messages = [event.message for event in batch]
        for changelog in {message.tp for message in messages if message.partition in self._dbs}:
            known = self.persisted_offset(changelog)
            known = -1 if known is None else known
            if new := [m for m in messages if m.tp == changelog and m.offset > known]:
                self.write(changelog.partition, {m.key: m.value for m in new})
                self.mark(changelog.partition, new[-1].offset)
        self.table.on_restored(len(messages))

    def revoke_partitions(self, table: Any, tps: set[TP]) -> None:
        """A copy that is left behind would miss later erasures."""
        for partition in {tp.partition for tp in tps} & self._dbs.keys():
            self._dbs.pop(partition).close()
            shutil.rmtree(self.partition_path(partition))


class SketchTable(faust.Table):  # type: ignore[misc]
    before_recovery: Callable[[set[int]], Awaitable[None]]
    on_restored: Callable[[int], None]

    def _new_store(self) -> Store:
        return Store("rocksdb://", self.app, self, table_name=self.name, options=dict(ROCKSDB))

    async def on_rebalance(self, assigned: set[TP], *changes: Any) -> None:
        await self.before_recovery({tp.partition for tp in assigned})
        await super().on_rebalance(assigned, *changes)
