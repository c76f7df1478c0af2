"""The product as users get it: away from the checkout, with its runtime dependencies alone."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_once_installed(tmp_path, source):
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(*UV, "build", "--wheel", "--out-dir", tmp_path, cwd=ROOT)
        (package,) = tmp_path.glob("*.whl")
    run(*UV, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    pins = "--constraint", ROOT / "requirements" / "runtime.txt"
    run(*UV, "pip", "install", "--python", "env", *pins, package, cwd=tmp_path)
    assert not list(tmp_path.glob("env/lib/*/site-packages/torch"))

    output = run(tmp_path / "env" / "bin" / "ringfence", "demo", cwd=tmp_path)
    assert "Who was linked" in output
    assert "<svg" in (tmp_path / "ringfence-demo.html").read_text()
