"""How long the command takes to start.

python -m benchmarks.startup
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks import datasets
from benchmarks.experiments.tables import print_table
from ringfence.profile import Profile
from ringfence_services.launch import launch_sidecar

RUNS = 5


def time_help():
    started = time.perf_counter()
    command = [Path(sys.executable).with_name("ringfence"), "--help"]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def time_serve(folder, profile):
    flags = "--upstream", "http://127.0.0.1:9", "--model", "m", "--reference", profile
    started = time.perf_counter()
    with launch_sidecar(folder / "data", *flags):
        return time.perf_counter() - started


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        profile = folder / "profile"
        profile.write_bytes(Profile.fit(datasets.fashion_mnist()[0][:5_000]).to_bytes())
        seconds = {
            "`ringfence --help`": [time_help() for _ in range(RUNS)],
            "`serve`, until ready": [time_serve(folder, profile) for _ in range(RUNS)],
        }
    rows = [(name, f"{median(runs):.2f}") for name, runs in seconds.items()]
    print_table(f"Median of {RUNS} runs", ["Command", "Seconds"], rows)


if __name__ == "__main__":
    main()
