"""Each known way to a server's raw scores ends at the sidecar."""

import http.client
import json
from urllib.parse import urlsplit

import pytest
import requests

from tests.front.callers import account, everything_in, infer_body, post, rows, texts
from tests.front.marked import assert_unmarked

INFER, PREDICT = "/v2/models/kinds/infer", "/v1/models/kinds:predict"
INVOKE, CLASSIFY = "/models/kinds/invocations", "/models/text/predict"
INSTANCES, TEXT = {"instances": rows(1).tolist()}, {"inputs": texts(1)[0]}
PROMPT = {"model": "writer", "prompt": "a cat"}
CHAT = {"model": "writer", "messages": [{"role": "user", "content": "a cat"}]}
PICTURE = {"type": "image_url", "image_url": {"url": "data:,"}}
SHARED = {"shared_memory_region": "r", "shared_memory_byte_size": 64}


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(
    "path",
    [
        *(f"/v2/models/kinds/{end}" for end in ("generate", "generate_stream", "infer_stream")),
        *(f"/v2/models/kinds/{end}" for end in ("trace/setting", "stats", "infer/", "INFER")),
        "/v2/models/kinds/infer/../generate",
        "/v2/models/kinds/versions/../infer",
        "/v2/models/kinds/versions/1%2F..%2F..%2Fgenerate%3F/infer",
        "/v2/models/kinds%2Fgenerate%3F/infer",
        "/v2/models/other/infer",
        "//v2/models/kinds/infer",
        "/v2/repository/index",
        "/v2/repository/models/kinds/load",
        "/v2/systemsharedmemory/region/r/register",
        "/v2/trace/setting",
        "/v2/logging",
        *(f"/v1/models/kinds:{verb}" for verb in ("classify", "regress", "explain", "PREDICT")),
        "/V1/Models/kinds:predict",
        "/models/text/embed_all",
        *("/embed_all", "/embed", "/rerank", "/metrics", "/v1/responses", "/pooling", "/score"),
    ],
)
def test_other_routes_are_not_served(sidecar, seen, method, path):
    connection = http.client.HTTPConnection(urlsplit(sidecar.url).netloc)  # sends a path as it is
    connection.request(method, path, json.dumps(infer_body()), account())
    response = connection.getresponse()
    connection.close()
    assert (response.status, seen) == (404, [])
    assert response.headers["Ringfence-Request-Id"]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        (INFER, infer_body() | {"outputs": [{"name": "hidden"}]}, "hidden"),
        (INFER, infer_body() | {"outputs": [{"name": "transform"}]}, "transform"),
        (INFER, infer_body() | {"outputs": [{"name": "scores", "parameters": SHARED}]}, "shared"),
        (INFER, infer_body(parameters=SHARED), "shared_memory"),
        (INFER, infer_body() | {"parameters": {"raw": True}}, "raw"),
        (INFER, infer_body() | {"parameters": {"headers": {"x": "y"}}}, "headers"),
        (PREDICT, INSTANCES | {"signature_name": "debug"}, "signature_name"),
        (PREDICT, INSTANCES | {"examples": []}, "examples"),
        (INVOKE, INSTANCES | {"params": {"predict_method": "decision_function"}}, "params"),
        *((INVOKE, INSTANCES | {key: "x"}, key) for key in ("messages", "prompt", "input")),
        (CLASSIFY, TEXT | {"raw_scores": True}, "raw_scores"),
        ("/models/text/", TEXT | {"raw_scores": True}, "raw_scores"),
        (CLASSIFY, TEXT | {"parameters": {"function_to_apply": "none"}}, "function_to_apply"),
        ("/v1/completions", PROMPT | {"logprobs": 0}, "logprobs"),
        ("/v1/completions", PROMPT | {"prompt_logprobs": 0}, "prompt_logprobs"),
        ("/v1/completions", PROMPT | {"echo": True}, "echo"),
        ("/v1/completions", PROMPT | {"best_of": 9}, "best_of"),
        ("/v1/completions", PROMPT | {"allowed_token_ids": [1, 2]}, "allowed_token_ids"),
        ("/v1/completions", PROMPT | {"prompt": [1, 2]}, "prompt"),
        ("/v1/completions", PROMPT | {"model": "org/embedder"}, "protected outputs"),
        ("/v1/completions", PROMPT | {"model": "plain"}, "text reference"),
        ("/v1/chat/completions", CHAT | {"logprobs": True}, "logprobs"),
        ("/v1/chat/completions", CHAT | {"top_logprobs": 5}, "top_logprobs"),
        ("/v1/chat/completions", CHAT | {"logit_bias": {"1": 5}}, "logit_bias"),
        ("/v1/chat/completions", CHAT | {"guided_choice": ["a"]}, "guided_choice"),
        (
            "/v1/chat/completions",
            CHAT | {"messages": [{"role": "user", "content": [PICTURE]}]},
            "type",
        ),
        ("/v1/embeddings", {"model": "org/embedder", "input": [[1, 2]]}, "input"),
    ],
)
def test_other_parameters_are_refused_by_name(sidecar, seen, path, body, cause):
    response = post(sidecar.url + path, body)
    assert (response.status_code, seen) == (400, [])
    assert cause in response.text


def test_an_output_that_was_never_declared_is_not_asked_for(infer_url, seen):
    response = post(infer_url, infer_body() | {"outputs": [{"name": "transform"}]})
    assert response.status_code == 400
    assert "--output transform=KIND" in response.json()["error"]
    assert all(b"transform" not in each.body for each in seen)


def test_embeddings_are_not_served_undeclared(sidecar):
    response = post(f"{sidecar.url}/v1/embeddings", {"model": "writer", "input": texts(1)})
    assert response.status_code == 502
    assert "--output embedding=KIND" in response.json()["error"]["message"]
    assert_unmarked(everything_in(response))


@pytest.mark.parametrize(
    "path",
    [
        *("/", "/v2", "/v2/health/ready", "/health", "/v1/models", "/v1/models/kinds"),
        *(f"/v2/models/kinds{end}" for end in ("", "/ready", "/config", "/versions/9")),
    ],
)
def test_metadata_is_rebuilt(sidecar, path):
    response = requests.get(sidecar.url + path)
    assert response.status_code == (404 if path.endswith("9") else 200)
    assert_unmarked(everything_in(response))
    assert "hidden" not in response.text
