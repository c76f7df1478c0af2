"""Real model servers on loopback, installed on first use into one cached environment."""

import fcntl
import hashlib
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import joblib

REQUIREMENTS = Path(__file__).parents[2] / "requirements" / "model-servers.txt"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ringfence"
START_SECONDS = 300

_MLFLOW_MODEL = """\
flavors:
  python_function:
    loader_module: mlflow.sklearn
    model_path: model.pkl
    predict_fn: predict_proba
  sklearn:
    pickled_model: model.pkl
    serialization_format: pickle
"""

_KSERVE_MODEL = """\
import asyncio, joblib, kserve, uvicorn

asyncio.set_event_loop(asyncio.new_event_loop())  # KServe expects one to exist

# KServe has no setting for its address.
listen = uvicorn.Config.__init__
uvicorn.Config.__init__ = lambda *args, **given: listen(*args, **given | {{"host": "127.0.0.1"}})

class Model(kserve.Model):
    def predict(self, payload, headers=None):
        return {{"predictions": model.predict_proba(payload["instances"]).tolist()}}

model = joblib.load("model.joblib")
served = Model({name!r})
served.ready = True
kserve.ModelServer(enable_grpc=False).start([served])
"""


@cache
def environment():
    """The folder of the servers' programs."""
    recipe = REQUIREMENTS.read_text() + sys.version
    folder = CACHE / f"model-servers-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "model-servers.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            uv = [sys.executable, "-m", "uv", "--quiet", "--no-config"]
            subprocess.run([*uv, "venv", "--clear", "-p", sys.executable, folder], check=True)
            install = ["pip", "install", "--no-deps", "-p", folder, "-r", REQUIREMENTS]
            subprocess.run([*uv, *install], check=True)
            (folder / "installed").touch()
    return folder / "bin"


def free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def running(command, folder, ready_urls, variables=None):
    """Run a server in `folder` from the moment that all of `ready_urls` answer."""
    log = Path(folder) / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={**os.environ, **(variables or {})},
            stdout=output,
            stderr=output,
            process_group=0,
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not all(map(_answers, ready_urls)):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.1)
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(url):
    try:
        with urllib.request.urlopen(url, timeout=5):
            return True
    except urllib.error.HTTPError as error:
        return error.code == 401
    except OSError:
        return False


@contextmanager
def mlserver(folder, models, grpc_port=None):
    """MLServer with its scikit-learn runtime. Yields the base URL."""
    folder = Path(folder)
    port, spare = free_ports(2)
    for name, model in models.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        joblib.dump(model, folder / name / "model.joblib")
        settings = {
            "name": name,
            "implementation": "mlserver_sklearn.SKLearnModel",
            "parameters": {"uri": "./model.joblib", "version": "1"},
        }
        (folder / name / "model-settings.json").write_text(json.dumps(settings))
    settings = {
        "host": "127.0.0.1",
        "http_port": port,
        "grpc_port": grpc_port or spare,
        "metrics_endpoint": None,
        "parallel_workers": 0,
        "debug": False,
    }
    (folder / "settings.json").write_text(json.dumps(settings))
    url = f"http://127.0.0.1:{port}"
    ready = [f"{url}/v2/models/{name}/ready" for name in models]
    with running([environment() / "mlserver", "start", "."], folder, ready):
        yield url


@contextmanager
def mlflow(folder, model):
    """MLflow's scoring server, answering with `predict_proba`. Yields the base URL."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.pkl").write_bytes(pickle.dumps(model))
    (folder / "MLmodel").write_text(_MLFLOW_MODEL)
    (port,) = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    # What `mlflow models serve` runs, without loading MLflow twice.
    app = "mlflow.pyfunc.scoring_server.app:app"
    command = [environment() / "uvicorn", "--port", str(port), app]
    variables = {"__pyfunc_model_path__": str(folder), "MLFLOW_DISABLE_TELEMETRY": "true"}
    with running(command, folder, [f"{url}/ping"], variables):
        yield url


@contextmanager
def kserve(folder, name, model):
    """KServe's model server, answering V1 with `predict_proba`. Yields the base URL."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    joblib.dump(model, folder / "model.joblib")
    (folder / "serve.py").write_text(_KSERVE_MODEL.format(name=name))
    (port,) = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    command = [environment() / "python", "serve.py", "--http_port", str(port)]
    with running(command, folder, [f"{url}/v1/models/{name}"]):
        yield url
