"""Starts a real sidecar as a child process on free loopback ports."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ringfence_schemas.errors import InputError

STOP_SECONDS = 90


@dataclass(frozen=True)
class Sidecar:
    url: str
    admin_url: str
    data_dir: Path
    process: subprocess.Popen[bytes]

    @property
    def token(self) -> str:
        return (self.data_dir / "admin-token").read_text()

    @property
    def log(self) -> str:
        return _log_of(self.data_dir).read_text()


@contextmanager
def launch_sidecar(data_dir: Path, *flags: object) -> Iterator[Sidecar]:
    """Run `ringfence serve` with `flags` until the block ends, logging beside `data_dir`.

    Raises `InputError` with the end of that log if it does not start.
    """
    command = [sys.executable, "-P", "-m", "ringfence_services", "serve"]
    command += ["--data-dir", str(data_dir), "--port", "0", "--admin-port", "0", *map(str, flags)]
    # An operator's own settings could point this sidecar at their real cluster.
    env = {name: value for name, value in os.environ.items() if not name.startswith("RINGFENCE_")}
    data_dir.parent.mkdir(parents=True, exist_ok=True)
    with (
        _log_of(data_dir).open("ab") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=env) as process,
    ):
        try:
            assert process.stdout
            if not (ready := process.stdout.readline()):
                process.wait()
                raise InputError(f"serve did not start: {_log_of(data_dir).read_text()[-4000:]}")
            urls = json.loads(ready)
            yield Sidecar(urls["url"], urls["admin_url"], data_dir, process)
        finally:
            process.terminate()
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()


def _log_of(data_dir: Path) -> Path:
    return data_dir.with_name(data_dir.name + ".log")
