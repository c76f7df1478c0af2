import threading

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2, service_pb2_grpc

from ringfence_services.sidecar.front.protocols.v2_messages import messages
from tests.front import marked
from tests.front.callers import account, rows
from tests.front.marked import SCORES, assert_unmarked


@pytest.fixture
def address(sidecar, grpc_ports):
    return f"127.0.0.1:{grpc_ports['enforce']}"


@pytest.fixture
def client(address):
    with triton.InferenceServerClient(address) as client:
        yield client


def infer(client, model, array, **options):
    tensor = triton.InferInput("x", list(array.shape), "FP64")
    tensor.set_data_from_numpy(array)
    options.setdefault("headers", {"x-account-id": account()["X-Account-Id"]})
    return client.infer(model, [tensor], **options)


def test_our_messages_live_beside_tritons_and_read_them():
    theirs = service_pb2.ModelInferRequest(model_name="m", raw_input_contents=[b"abc"])
    theirs.parameters["priority"].uint64_param = 3
    ours = messages.Request.FromString(theirs.SerializeToString())
    assert (ours.model_name, ours.raw[0], ours.parameters[0].value.uint64) == ("m", b"abc", 3)


def test_raw_contents(client):
    result = infer(client, "kinds", rows(40), request_id="mine", compression_algorithm="gzip")
    assert np.allclose(np.median(result.as_numpy("scores"), axis=0), SCORES, atol=0.06)
    assert b"cat" in result.as_numpy("label")
    assert result.as_numpy("hidden") is None
    assert result.get_response().id == "mine"
    assert_unmarked(result.get_response().SerializeToString())


def test_typed_contents_and_response_headers(address):
    request = service_pb2.ModelInferRequest(model_name="kinds", model_version="2")
    tensor = request.inputs.add(name="x", datatype="FP32", shape=[2, 4])
    tensor.contents.fp32_contents.extend(rows(2).ravel())
    with grpc.insecure_channel(address) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        response, call = stub.ModelInfer.with_call(request, metadata=[("x-account-id", "typed")])
    outputs = {output.name: output.contents for output in response.outputs}
    assert sum(outputs["scores"].fp32_contents) == pytest.approx(2, abs=1e-4)
    assert outputs["ticket"].int64_contents == [2**62 + 1] * 2
    assert len(outputs["label"].bytes_contents) == 2
    assert {"ringfence-request-id", "ringfence-noise"} <= dict(call.initial_metadata()).keys()


def test_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("plain")
    assert client.get_server_metadata().name == "ringfence"
    assert [output.name for output in client.get_model_metadata("label").outputs] == ["label"]


@pytest.mark.parametrize(
    ("model", "array", "options", "code", "cause"),
    [
        ("plain", rows(1), {"headers": {}}, "INVALID_ARGUMENT", "X-Account-Id"),
        ("plain", rows(1)[:, :3], {}, "INVALID_ARGUMENT", "expected 4 values"),
        ("plain", rows(1), {"sequence_id": 4}, "INVALID_ARGUMENT", "sequence_"),
        ("plain", rows(1), {"model_version": "../x"}, "NOT_FOUND", "version"),
        ("absent", rows(1), {}, "NOT_FOUND", "absent"),
        ("small", rows(5000), {}, "OUT_OF_RANGE", ""),
        ("plain", np.full((1, 4), float(marked.FAIL)), {}, "UNAVAILABLE", "upstream"),
    ],
)
def test_errors_have_grpc_codes(client, model, array, options, code, cause):
    with pytest.raises(triton.InferenceServerException) as caught:
        infer(client, model, array, **options)
    assert code in caught.value.status()
    assert cause in caught.value.message()
    assert_unmarked(str(caught.value).encode())


@pytest.mark.parametrize(
    ("method", "code"),
    [
        ("ModelInfer", grpc.StatusCode.INVALID_ARGUMENT),
        ("ModelStreamInfer", grpc.StatusCode.UNIMPLEMENTED),
        ("SystemSharedMemoryRegister", grpc.StatusCode.UNIMPLEMENTED),
        ("RepositoryModelLoad", grpc.StatusCode.UNIMPLEMENTED),
        ("TraceSetting", grpc.StatusCode.UNIMPLEMENTED),
    ],
)
def test_junk_and_side_doors_stop_here(address, seen, method, code):
    with grpc.insecure_channel(address) as channel, pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary(f"/inference.GRPCInferenceService/{method}")(b"\xff\xff\xff")
    assert (caught.value.code(), seen) == (code, [])


def test_slow_calls_beyond_the_memory_limit_are_refused_and_prompt_ones_served(address, client):
    method, done = "/inference.GRPCInferenceService/ModelInfer", threading.Event()
    with grpc.insecure_channel(address) as channel:
        calls = [channel.stream_unary(method).future(iter(done.wait, True)) for _ in range(40)]
        try:
            refused = calls[-1].exception(timeout=10)
            assert infer(client, "kinds", rows(1)).as_numpy("scores") is not None
            assert not calls[0].done()
        finally:
            done.set()
    assert refused.code() == grpc.StatusCode.UNAVAILABLE
    assert "--max-in-flight-mb" in refused.details()
