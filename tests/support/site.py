"""A real sidecar that is stopped, killed and started again on one data directory."""

import json
import os
import signal
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import requests

from ringfence.profile import Profile
from ringfence_services.launch import launch_sidecar

PLAN, WIDTH = 100, 12


def predict(rows):
    chance = 1 / (1 + np.exp(-rows[:, 0] / 5))
    return np.column_stack([chance, 1 - chance])


class Site:
    """One data directory, and the sidecar that runs from it."""

    def __init__(self, folder, upstream, ringfence):
        self.folder, self.data_dir = folder, folder / "data"
        self._upstream, self._ringfence = upstream, ringfence
        self._rng = np.random.default_rng(0)
        self._running = ExitStack()
        self.profile = folder / "first.profile"
        self.profile.write_bytes(Profile.fit(self._rng.normal(size=(600, WIDTH))).to_bytes())

    def start(self, *flags, profile=None):
        self.stop()
        model = ("--upstream", self._upstream, "--model", "m", "--plan", PLAN)
        self.sidecar = self._running.enter_context(
            launch_sidecar(self.data_dir, *model, "--reference", profile or self.profile, *flags)
        )

    def stop(self):
        self._running.close()

    def kill(self):
        """The sidecar and its coordinator, with no chance to save anything."""
        pid = self.sidecar.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        for victim in (*map(int, children), pid):
            with suppress(ProcessLookupError):
                os.kill(victim, signal.SIGKILL)
        self.sidecar.process.wait()

    def send(self, account, rows):
        data = self._rng.normal(size=(rows, WIDTH)).tolist()
        tensor = {"name": "x", "datatype": "FP64", "shape": [rows, WIDTH], "data": data}
        return requests.post(
            f"{self.sidecar.url}/v2/models/m/infer",
            json={"inputs": [tensor]},
            headers={"X-Account-Id": account},
        )

    def status(self, account, rows):
        return self.send(account, rows).status_code

    def run(self, *arguments, **how):
        return self._ringfence(*arguments, "--data-dir", self.data_dir, **how)

    def column(self, sql):
        return [next(iter(row.values())) for row in json.loads(self.run("sql", sql, "--json"))]
