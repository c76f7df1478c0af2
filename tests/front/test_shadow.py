import gzip
import json

import numpy as np
import pytest
import requests
import tritonclient.grpc as triton

from ringfence_services.launch import launch_sidecar
from tests.front import marked
from tests.front.callers import account, infer_body, post, recorded, rows

INFER = "/v2/models/kinds/infer"


@pytest.fixture(scope="module")
def shadow(tmp_path_factory, profiles, upstream, grpc_ports):
    flags = ["--shadow", "--model", "kinds", "--output", "scores=probabilities", "--plan", 20]
    flags += ["--upstream", upstream.url, "--reference", profiles / "numbers.profile"]
    folder = tmp_path_factory.mktemp("shadow") / "data"
    with launch_sidecar(folder, *flags, "--grpc-port", grpc_ports["shadow"]) as running:
        yield running
        assert "Traceback" not in running.log


@pytest.mark.parametrize(
    ("path", "body", "headers"),
    [
        (INFER + "?a=%20", infer_body() | {"id": "1"}, {}),
        (INFER, infer_body(rows(900)), {}),  # past the plan, and compressed by the upstream
        (INFER, infer_body([[marked.FAIL, 0, 0, 0]]), {}),
        (INFER, infer_body([[1, 2]]), {}),
        (INFER, infer_body() | {"parameters": {"unknown": 1}}, {}),
        (INFER, infer_body(), {"X-Account-Id": None}),
        (INFER, gzip.compress(json.dumps(infer_body()).encode()), {"Content-Encoding": "gzip"}),
        ("/v2/repository/index", {}, {}),
        ("/v1/completions", {"model": "kinds", "prompt": "a", "stream": True}, {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bytes_pass_unchanged_both_ways(shadow, upstream, seen, path, body, headers):
    headers = account() | headers
    direct, relayed = (post(base + path, body, headers) for base in (upstream.url, shadow.url))
    assert (relayed.status_code, relayed.content) == (direct.status_code, direct.content)
    for name in ("X-Scores", "Content-Type", "Content-Encoding"):
        assert relayed.headers.get(name) == direct.headers.get(name)
    assert relayed.headers["Ringfence-Request-Id"]
    assert (seen[1].target, seen[1].body) == (seen[0].target, seen[0].body)
    assert len(seen) == 2


def test_what_would_have_happened_is_recorded(shadow):
    caller = account()
    responses = [post(shadow.url + INFER, infer_body(rows(10)), caller) for _ in range(50)]
    assert all(responses)
    assert recorded(shadow, responses[0], "outcome", "shadow") == ["answered", 1]
    assert recorded(shadow, responses[-1], "outcome", "shadow") == ["refused", 1]


def test_metadata_is_relayed(shadow, upstream):
    path = "/v2/models/kinds"
    assert requests.get(shadow.url + path).content == requests.get(upstream.url + path).content
    assert requests.head(shadow.url + path).ok


@pytest.mark.parametrize("headers", [{"x-account-id": "a"}, {}])
def test_grpc_gets_the_raw_outputs(shadow, grpc_ports, headers):
    tensor = triton.InferInput("x", [1, 4], "FP64")
    tensor.set_data_from_numpy(rows(1))
    with triton.InferenceServerClient(f"127.0.0.1:{grpc_ports['shadow']}") as client:
        result = client.infer("kinds", [tensor], headers=headers)
    assert (result.as_numpy("hidden") == np.float32(marked.SCORES)).all()
