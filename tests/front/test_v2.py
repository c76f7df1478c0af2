import gzip
import json
import zlib

import numpy as np
import pytest
import requests
import tritonclient.http as triton

from ringfence_services.launch import launch_sidecar
from tests.front import marked
from tests.front.callers import account, everything_in, infer_body, post, rows, rows_charged
from tests.front.marked import SCORES, assert_unmarked


def outputs_of(response):
    assert response.status_code == 200, response.text
    assert_unmarked(everything_in(response))
    return {o["name"]: np.reshape(o["data"], o["shape"]) for o in response.json()["outputs"]}


def triton_infer(sidecar, model, array, datatype="FP32", **options):
    tensor = triton.InferInput("x", list(array.shape), datatype)
    tensor.set_data_from_numpy(array)
    with triton.InferenceServerClient(sidecar.url.removeprefix("http://")) as client:
        return client.infer(model, [tensor], headers=account(), **options)


def test_an_undeclared_probability_output_just_works(infer_url):
    response = post(infer_url, infer_body(rows(50)) | {"id": "mine"})
    scores = outputs_of(response)["scores"]
    assert np.allclose(scores.sum(axis=1), 1)
    assert np.allclose(np.median(scores, axis=0), SCORES, atol=0.05)
    assert response.json()["id"] == "mine"
    assert float(response.headers["Ringfence-Noise"]) > 0
    assert response.headers["Ringfence-Request-Id"]


def test_every_kind_of_output_is_rebuilt_and_no_other_passes(sidecar):
    outputs = outputs_of(post(f"{sidecar.url}/v2/models/kinds/infer", infer_body(rows(200) * 3)))
    assert list(outputs) == ["label", "scores", "logits", "price", "vector", "ticket"]
    best = outputs["scores"].argmax(axis=1)
    assert list(outputs["label"]) == [marked.CLASSES[at] for at in best]
    assert (outputs["logits"].argmax(axis=1) == best).all()
    assert abs(np.median(outputs["price"]) - 67) < 15
    assert np.allclose(np.linalg.norm(outputs["vector"], axis=1), 1, atol=0.02)
    assert set(outputs["ticket"].tolist()) == {2**62 + 1}


def test_a_bare_label_keeps_its_type(sidecar):
    response = post(f"{sidecar.url}/v2/models/label/infer", infer_body(rows(9)))
    assert np.median(outputs_of(response)["label"]) == 0
    assert response.json()["outputs"][0]["datatype"] == "INT64"


def test_a_repeat_is_free_whatever_its_id_but_another_version_is_not_one(sidecar, infer_url, seen):
    body, caller = infer_body(), account()
    first = outputs_of(post(infer_url, body | {"id": "1"}, caller))
    again = post(infer_url, body | {"id": "2"}, caller)
    assert (outputs_of(again)["scores"] == first["scores"]).all()
    assert again.json()["id"] == "2"
    assert len(seen) == 1
    other = post(f"{sidecar.url}/v2/models/plain/versions/2/infer", body, caller)
    assert other.json()["model_version"] == "2"
    assert seen[1].target == "/v2/models/plain/versions/2/infer"


def test_versions_share_a_budget_and_its_end_is_a_429(sidecar):
    caller, url = account(), f"{sidecar.url}/v2/models/small/versions/{{}}/infer"
    responses = [
        post(url.format(number), infer_body(rows(2)), caller) for number in range(100, 160)
    ]
    assert (responses[0].status_code, responses[-1].status_code) == (200, 429)
    assert int(responses[-1].headers["Retry-After"]) > 0
    assert post(url.format(1), infer_body(rows(5000))).status_code == 413


def test_nested_unbatched_and_named_inputs(sidecar, infer_url):
    array = rows(3)
    assert outputs_of(post(infer_url, infer_body(array, data=array.tolist())))["scores"].shape == (
        3,
        3,
    )
    assert outputs_of(post(infer_url, infer_body(rows(1)[0])))["scores"].shape == (3,)
    town = {"name": "town", "datatype": "BYTES", "shape": [2, 1], "data": ["Oslo", None]}
    body = {"inputs": [town, *infer_body([[0.1], [0.2]], name="age")["inputs"]]}
    assert len(outputs_of(post(f"{sidecar.url}/v2/models/frame/infer", body))["scores"]) == 2


@pytest.mark.parametrize(("missing", "spelt"), [(None, b"null"), (float("nan"), b"NaN")])
def test_a_missing_value_reaches_the_model_as_it_was_spelt(infer_url, seen, missing, spelt):
    outputs_of(post(infer_url, infer_body(data=[0.5, missing, 0.25, 1])))
    assert spelt in seen[0].body


@pytest.mark.parametrize(("name", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_compression_both_ways(infer_url, name, pack):
    body = pack(json.dumps(infer_body(rows(300))).encode())
    response = post(infer_url, body, {"Content-Encoding": name})
    assert response.headers["Content-Encoding"] == "gzip"
    assert outputs_of(response)["scores"].shape == (300, 3)


def test_tritons_client_works_with_its_defaults_on_a_json_upstream(sidecar, seen):
    array = rows(100).astype(np.float32)
    result = triton_infer(sidecar, "kinds", array, request_compression_algorithm="gzip")
    assert np.allclose(result.as_numpy("scores").sum(axis=1), 1, atol=1e-5)
    assert result.as_numpy("scores").dtype == np.float32
    assert b"cat" in result.as_numpy("label")
    assert_unmarked(result.as_numpy("scores").tobytes() + result.as_numpy("logits").tobytes())
    sent = json.loads(seen[-1].body)["inputs"][0]["data"]
    assert (np.array(sent, np.float32) == array.ravel()).all()


def test_binary_tensors_stay_binary_for_an_upstream_that_reads_them(sidecar, upstream, seen):
    upstream.extensions, array = ["binary_tensor_data"], rows(100)
    try:
        assert len(triton_infer(sidecar, "label", array, "FP64").as_numpy("label")) == 100
    finally:
        upstream.extensions = []
    assert seen[-1].body.endswith(array.tobytes())


def test_classification_ranks_the_noisy_scores(sidecar, seen):
    wanted = [triton.InferRequestedOutput("scores", class_count=2)]
    ranked = triton_infer(sidecar, "plain", rows(1), "FP64", outputs=wanted).as_numpy("scores")
    assert ranked.shape == (1, 2)
    assert ranked[0, 0].endswith(b":0")
    assert_unmarked(b"".join(ranked[0]))
    assert b"classification" not in seen[0].body


def test_the_model_sees_only_what_the_monitor_saw(infer_url, seen):
    body = b"""{"inputs": [{"name": "x", "datatype": "FP32", "shape": [2, 4], "shape": [1, 4],
        "data": [7, 7, 7, 7, 7, 7, 7, 7], "d\\u0061ta": [0.1, 0.2, 0.3, 0.4]}], "id": "secret"}"""
    extra = {"X-Debug": "1", "Authorization": "Bearer k"}
    outputs_of(post(infer_url + "?raw=1", body, extra))
    assert json.loads(seen[0].body) == infer_body([[0.1, 0.2, 0.3, 0.4]], shape=[1, 4])
    assert b"7" not in seen[0].body
    assert seen[0].target == "/v2/models/plain/infer"
    assert set(seen[0].headers) == {"Host", "Content-Type", "Content-Length", "Authorization"}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "truncated"),
        (b"{nope", "malformed"),
        (b"[]", "Expected `object`"),
        ({}, "inputs"),
        ({"inputs": []}, "length"),
        (infer_body(shape=[2, 4]), "do not fill shape"),
        (infer_body(shape=[-1, 4]), "positive"),
        (infer_body(shape=[0, 4], data=[]), "positive"),
        (infer_body(data=[[1, 2], [3, 4]]), "nested"),
        (infer_body(shape=[2, 4], data=[[1, 2, 3], [4, 5, 6, 7, 8]]), "differ in length"),
        (infer_body([[1, 2, 3]]), "expected 4 values"),
        (infer_body(data=["1", "2", "3", "4"]), "must be numbers"),
        (infer_body(data=[1, 2, 3, {"a": 4}]), "object"),
        (infer_body(data=[1, 2, 3, float("inf")]), "infinite"),
        (infer_body(data=[1, 2, 3, 1e300]), "beyond"),
        (infer_body(data=[1, 2, 3, 10**400]), "large"),
        (infer_body(datatype="INT32", data=[1, 2, 3, 0.5]), "not INT32"),
        (infer_body(datatype="UINT8", data=[1, 2, 3, 256]), "not UINT8"),
        (infer_body(datatype="FP128"), "datatype"),
        (infer_body(parameters={"binary_data_size": 16}), "either data or"),
        (infer_body(parameters={"content_type": "base64"}), "content_type"),
        ({"inputs": infer_body()["inputs"] * 2}, "same name"),
    ],
)
def test_a_malformed_request_is_told_why_and_costs_nothing(sidecar, infer_url, seen, body, cause):
    before = rows_charged(sidecar)
    response = post(infer_url, body)
    assert response.status_code == 400
    assert cause in response.json()["error"]
    assert response.headers["Ringfence-Request-Id"]
    assert (seen, rows_charged(sidecar)) == ([], before)


@pytest.mark.parametrize(
    ("trigger", "status"),
    [(marked.REFUSE, 400)]
    + [
        (getattr(marked, name), 502)
        for name in ("FAIL", "NAN", "GARBLE", "SHORT", "DROP", "REDIRECT")
    ],
)
def test_a_failing_upstream_reveals_and_costs_nothing(sidecar, infer_url, trigger, status):
    before = rows_charged(sidecar)
    response = post(infer_url, infer_body([[trigger, 0, 0, 0], [0, 0, 0, 1]]))
    assert response.status_code == status
    assert list(response.json()) == ["error"]
    assert_unmarked(everything_in(response))
    assert "6731" not in sidecar.log
    assert rows_charged(sidecar) == before
    outputs_of(post(infer_url, infer_body()))


def test_health_and_metadata_need_no_account(sidecar):
    with triton.InferenceServerClient(sidecar.url.removeprefix("http://")) as client:
        assert client.is_server_live()
        assert client.is_server_ready()
        assert client.is_model_ready("plain")
        assert not client.is_model_ready("plain", "9")
        assert not client.is_model_ready("absent")
        assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
        assert client.get_model_config("plain")["name"] == "plain"
        model = client.get_model_metadata("label")
    assert model["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 4]}]
    assert [output["name"] for output in model["outputs"]] == ["label"]
    assert requests.head(f"{sidecar.url}/ping").ok


def test_a_certified_answer_does_not_show_that_the_upstream_failed(tmp_path, profiles, upstream):
    flags = ["--model", "plain", "--upstream", upstream.url, "--output", "scores=probabilities:3"]
    flags += ["--protection", "shards", "--shards", 500, "--shards-averaged", "--epsilon", 8]
    flags += ["--dataset", "d", "--reference", profiles / "numbers.profile"]
    with launch_sidecar(tmp_path / "data", *flags) as sidecar:
        forms = []
        for first in (marked.FAIL, 900, marked.GARBLE, marked.NAN):
            response = post(f"{sidecar.url}/v2/models/plain/infer", infer_body([[first, 0, 0, 0]]))
            assert outputs_of(response)["scores"].shape == (1, 3)
            form = response.json()
            del form["outputs"][0]["data"]
            forms.append(form)
    assert forms == forms[:1] * 4
