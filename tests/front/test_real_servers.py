"""Real servers behind the sidecar, and their own clients in front of it."""

import json
import subprocess
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import requests
import tritonclient.grpc
import tritonclient.http
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ringfence_services.launch import launch_sidecar
from tests.front.callers import infer_body, post
from tests.support import servers

INPUTS, LABELS = load_breast_cancer(return_X_y=True)
MODEL = make_pipeline(StandardScaler(), LogisticRegression(alpha=20)).fit(INPUTS[::2], LABELS[::2])
ASKED = INPUTS[:80:2]
COLUMNS = [f"c{at}" for at in range(INPUTS.shape[1])]

CONFIG = """
[models.bare]
upstream = "{mlserver}"
[models.declared]
upstream = "{mlserver}"
output = ["predict=label:2", "predict_proba=probabilities"]
[models.mlflow]
upstream = "{mlflow}"
[models.kserve]
upstream = "{kserve}"
"""


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    path = tmp_path_factory.mktemp("reference") / "reference.npy"
    np.save(path, INPUTS[1::2])
    return path


@pytest.fixture(scope="module")
def real(tmp_path_factory, reference):
    """The sidecar's HTTP and gRPC addresses."""
    folder = tmp_path_factory.mktemp("real")
    with ExitStack() as stack:
        started = {
            "mlserver": servers.mlserver(folder / "mlserver", {"bare": MODEL, "declared": MODEL}),
            "mlflow": servers.mlflow(folder / "mlflow", MODEL),
            "kserve": servers.kserve(folder / "kserve", "kserve", MODEL),
        }
        urls = {name: stack.enter_context(server) for name, server in started.items()}
        (folder / "config.toml").write_text(CONFIG.format(**urls))
        (port,) = servers.free_ports(1)
        flags = ["--config", folder / "config.toml", "--reference", reference, "--grpc-port", port]
        sidecar = stack.enter_context(launch_sidecar(folder / "data", *flags))
        yield sidecar.url, f"127.0.0.1:{port}"


def assert_protected(scores):
    error = np.abs(np.asarray(scores) - MODEL.predict_proba(ASKED))
    assert np.allclose(np.sum(scores, axis=1), 1, atol=1e-5)
    assert error.min() > 0
    assert np.median(error) < 0.05


@pytest.mark.parametrize("triton", [tritonclient.http, tritonclient.grpc], ids=["http", "grpc"])
def test_tritons_clients_on_mlserver(real, triton):
    address = real[0].removeprefix("http://") if triton is tritonclient.http else real[1]
    tensor = triton.InferInput("x", list(ASKED.shape), "FP32")
    tensor.set_data_from_numpy(ASKED.astype(np.float32))
    headers = {"x-account-id": triton.__name__}
    with triton.InferenceServerClient(address) as client:
        assert client.is_model_ready("bare")
        assert_protected(client.infer("bare", [tensor], headers=headers).as_numpy("predict_proba"))
        both = client.infer("declared", [tensor], "1", headers=headers)
        wanted = [triton.InferRequestedOutput("predict")]
        alone = client.infer("declared", [tensor], "1", outputs=wanted, headers=headers)
        with pytest.raises(triton.InferenceServerException, match="--output predict=KIND"):
            client.infer("bare", [tensor], outputs=wanted, headers=headers)
    assert_protected(both.as_numpy("predict_proba"))
    assert (both.as_numpy("predict").ravel() == both.as_numpy("predict_proba").argmax(1)).all()
    assert (alone.as_numpy("predict") == both.as_numpy("predict")).all()
    assert alone.as_numpy("predict_proba") is None


@pytest.mark.parametrize("client", ["mlserver", "kserve"])
def test_the_servers_own_clients(real, client):
    script = Path(__file__).with_name("own_clients.py")
    command = [servers.environment() / "python", "-P", script, client, *real]
    output = subprocess.check_output(command, input=json.dumps(ASKED.tolist()).encode())
    answers = json.loads(output.splitlines()[-1])
    assert len(answers) == 3
    for scores in answers:
        assert_protected(scores)


@pytest.mark.parametrize(
    "body",
    [
        {"inputs": ASKED.tolist()},
        {"instances": ASKED.tolist()},
        {"dataframe_split": {"columns": COLUMNS, "data": ASKED.tolist(), "index": [*range(40)]}},
        {"dataframe_records": [dict(zip(COLUMNS, row, strict=True)) for row in ASKED.tolist()]},
        "\n".join(",".join(map(str, row)) for row in [COLUMNS, *ASKED.tolist()]).encode(),
    ],
    ids=["inputs", "instances", "split", "records", "csv"],
)
def test_mlflow(real, body):
    base = f"{real[0]}/models/mlflow"
    media = "text/csv" if isinstance(body, bytes) else "application/json"
    assert requests.get(f"{base}/ping").ok
    assert_protected(
        post(f"{base}/invocations", body, {"Content-Type": media}).json()["predictions"]
    )


def test_mlflows_stack_trace_stays_behind(real):
    response = post(f"{real[0]}/models/mlflow/invocations", {"inputs": [[None] * len(COLUMNS)]})
    assert response.status_code in (400, 502)
    assert list(response.json()) == ["error_code", "message"]
    assert "NaN" not in response.text


class Minimal(BaseHTTPRequestHandler):
    """HTTP/1.0, with no metadata and no Content-Length."""

    def do_POST(self):
        tensor = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["inputs"][0]
        scores = MODEL.predict_proba(np.reshape(tensor["data"], tensor["shape"]))
        self.send_response(200)
        self.end_headers()
        output = {"name": "p", "datatype": "FP64", "shape": scores.shape, "data": scores.tolist()}
        self.wfile.write(json.dumps({"outputs": [output]}).encode())


def test_three_flags_are_enough_for_a_hand_written_server(tmp_path, reference):
    with HTTPServer(("127.0.0.1", 0), Minimal) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = ["--upstream", f"http://127.0.0.1:{server.server_port}", "--model", "m"]
        with launch_sidecar(tmp_path / "data", *flags, "--reference", reference) as sidecar:
            (output,) = post(f"{sidecar.url}/v2/models/m/infer", infer_body(ASKED)).json()[
                "outputs"
            ]
            assert requests.get(f"{sidecar.url}/v2/health/ready").ok
            assert requests.get(f"{sidecar.url}/v2/models/m").json()["name"] == "m"
        server.shutdown()
    assert_protected(np.reshape(output["data"], output["shape"]))
