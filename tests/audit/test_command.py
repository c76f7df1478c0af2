import csv
import json
import threading
from contextlib import ExitStack, closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from ringfence_services.audit.endpoint import Endpoint
from ringfence_services.audit.tensors import Signature, Tensor
from ringfence_services.cli.main import main
from ringfence_services.demo.deployment import ROUTE
from ringfence_services.demo.model_server import model_server
from tests.support.servers import free_ports, mlserver

ROWS, LABELS = load_wine(return_X_y=True)
NAMES = np.array(["barolo", "grignolino", "barbera"], object)
MODEL = make_pipeline(StandardScaler(), LogisticRegression()).fit(ROWS, NAMES[LABELS])
SMALL = ["--queries", "400", "--repeats", "1"]


@pytest.fixture
def data(tmp_path):
    np.save(tmp_path / "wine.npy", ROWS)
    return tmp_path / "wine.npy"


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda predict: servers.enter_context(model_server(predict)) + ROUTE


@pytest.fixture
def audit(data, capsys):
    def run(url, truth, *flags, data=data, attack="qpd", status=0):
        named = ["--url", url, "--truth-url", truth, "--data", data, "--attack", attack, "--json"]
        assert main(["audit", "extraction", *map(str, [*named, *SMALL, *flags])]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    return run


def test_the_truth_only_scores_the_copy(audit, serve):
    asked = []
    truth = serve(lambda rows: asked.extend(rows) or MODEL.predict_proba(rows))
    found = audit(serve(MODEL.predict_proba), truth, "--accounts", 7, "--repeats", 2)
    assert (found["fidelity"], found["answered"], len(found["runs"])) == (1, 400, 2)
    assert (found["honest_agreement"], found["honest_refused"]) == (1, 0)
    assert len(asked) == found["test_rows"] + 1


def test_a_useless_endpoint_shows_its_cost_beside_the_baseline(audit, serve, tmp_path):
    useless = serve(lambda rows: np.tile([0.8, 0.1, 0.1], (len(rows), 1)))
    found = audit(useless, serve(MODEL.predict_proba), "--baseline", "--html", tmp_path / "a.html")
    assert found["gain"] <= 0
    assert found["honest_agreement"] < 0.5
    assert found["undefended"]["fidelity"] == 1
    page = (tmp_path / "a.html").read_text()
    assert "undefended" in page
    assert f"{found['fidelity']:.1%}" in page
    assert page.count("<polyline") == 2


@pytest.mark.parametrize(
    "predict",
    [
        MODEL.predict,
        MODEL.decision_function,
        lambda rows: MODEL.predict_proba(rows).argmax(axis=1),
        lambda rows: MODEL.predict_proba(rows)[:, 0],
        lambda rows: 100 + 9 * MODEL.decision_function(rows)[:, 0],
    ],
    ids=["names", "logits", "numbered labels", "one probability", "value"],
)
def test_every_kind_of_answer_can_be_copied(audit, serve, predict):
    url = serve(predict)
    assert audit(url, url, attack="boundary")["fidelity"] > 0.9


def test_a_server_that_takes_only_small_batches(audit, serve):
    def picky(rows):
        if len(rows) > 3:
            raise ValueError("the batch is too large")
        return MODEL.predict_proba(rows)

    url = serve(picky)
    found = audit(url, url)
    assert (found["fidelity"], found["answered"]) == (1, 400)


def test_mlserver_with_a_matrix_and_with_mixed_columns(audit, tmp_path):
    frame = pd.DataFrame({"alcohol": ROWS[:, 0], "tint": np.where(ROWS[:, 9] > 5, "dark", "pale")})
    columns = make_column_transformer((OneHotEncoder(), ["tint"]), (StandardScaler(), ["alcohol"]))
    mixed = make_pipeline(columns, LogisticRegression()).fit(frame, LABELS)
    frame.to_csv(tmp_path / "mixed.csv", index=False, quoting=csv.QUOTE_NONNUMERIC)
    with mlserver(tmp_path / "server", {"matrix": MODEL, "mixed": mixed}) as base:
        url = f"{base}/v2/models/matrix/infer"
        assert audit(url, url)["fidelity"] == 1
        url = f"{base}/v2/models/mixed/infer"
        assert audit(url, url, data=tmp_path / "mixed.csv")["fidelity"] == 1


def test_mistakes_are_named(audit, serve, tmp_path):
    url, closed = serve(MODEL.predict_proba), f"http://127.0.0.1:{free_ports(1)[0]}{ROUTE}"
    np.save(tmp_path / "narrow.npy", ROWS[:, :5])
    np.save(tmp_path / "short.npy", ROWS[:5])
    assert "cannot call" in audit(closed, url, status=2)
    assert "expected http://" in audit("localhost:8000", url, status=2)
    assert "expected http://" in audit(url.removesuffix(ROUTE), url, status=2)
    assert "answered 404" in audit(url + "s", url, status=2)
    assert "5 features" in audit(url, url, data=tmp_path / "narrow.npy", status=2)
    assert "needs 30 rows" in audit(url, url, data=tmp_path / "short.npy", status=2)
    assert "same columns" in audit(url, url, "--foreign", tmp_path / "narrow.npy", status=2)
    assert "--accounts" in audit(url, url, "--accounts", 0, status=2)
    assert "different classes" in audit(serve(MODEL.predict), url, status=2)


def test_rows_take_the_declared_name_shape_and_type():
    signature = Signature([Tensor("pixels", "UINT8", [-1, 2, 2])], ())
    (tensor,) = signature.request(np.array([[0.2, 0.9, 2, 3]]))["inputs"]
    assert tensor == {
        "name": "pixels",
        "datatype": "UINT8",
        "shape": [1, 2, 2],
        "data": [0, 1, 2, 3],
    }


@contextmanager
def scripted(*replies):
    """A server that gives each (status, Retry-After) in turn."""
    script = iter(replies)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status, pause = next(script)
            self.send_response(status)
            self.send_header("Retry-After", pause)
            self.end_headers()
            self.wfile.write(b'{"outputs": [{"name": "p", "data": [[0.25, 0.75]]}]}')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with closing(Endpoint(f"http://127.0.0.1:{server.server_port}{ROUTE}")) as endpoint:
            yield endpoint
        server.shutdown()


def test_a_rate_limit_is_waited_out_and_a_spent_budget_is_not():
    with scripted((429, 0), (503, 0), (200, ""), (429, 86_400)) as endpoint:
        assert endpoint.infer("a", ROWS[:1]).tolist() == [[0.25, 0.75]]
        assert endpoint.infer("a", ROWS[:1]) is None
        assert endpoint.statuses == {429: 2, 503: 1, 200: 1}
