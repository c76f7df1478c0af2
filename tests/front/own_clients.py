"""Calls the sidecar with MLServer's or KServe's client code. It runs in their environment.

Their protobuf stubs clash, so each has a process to itself.
"""

import asyncio
import json
import sys

import numpy as np


def with_mlserver(url, grpc_address, inputs):
    import grpc
    import pandas as pd
    import requests
    from mlserver.codecs import NumpyRequestCodec, PandasCodec
    from mlserver.grpc import converters, dataplane_pb2_grpc
    from mlserver.types import InferenceResponse

    plain = NumpyRequestCodec.encode_request(inputs)
    frame = PandasCodec.encode_request(pd.DataFrame(inputs).add_prefix("c"))
    for request in (plain, frame):
        response = requests.post(
            f"{url}/v2/models/bare/infer", json=request.model_dump(), headers={"X-Account-Id": "m"}
        )
        assert response.ok, response.text
        yield NumpyRequestCodec.decode_response(InferenceResponse(**response.json()))
    stub = dataplane_pb2_grpc.GRPCInferenceServiceStub(grpc.insecure_channel(grpc_address))
    message = converters.ModelInferRequestConverter.from_types(plain, "bare", None)
    answer = stub.ModelInfer(message, metadata=[("x-account-id", "m")])
    yield NumpyRequestCodec.decode_response(converters.ModelInferResponseConverter.to_types(answer))


async def with_kserve(url, grpc_address, inputs):
    import kserve

    tensor = kserve.InferInput("x", list(inputs.shape), "FP64")
    tensor.set_data_from_numpy(inputs)
    request, headers = kserve.InferRequest("bare", [tensor]), {"x-account-id": "k"}
    v1, v2 = (kserve.InferenceRESTClient(kserve.RESTConfig(protocol=p)) for p in ("v1", "v2"))
    assert await v1.is_model_ready(url, "kserve")
    assert await v1.is_server_live(url)
    assert await v2.is_server_ready(url)
    first = await v1.infer(url, {"instances": inputs.tolist()}, "kserve", headers=dict(headers))
    second = await v2.infer(url, request, "bare", headers=dict(headers))
    client = kserve.InferenceGRPCClient(grpc_address)
    third = await client.infer(request, headers=list(headers.items()))
    return [first["predictions"], second.outputs[0].as_numpy(), third.outputs[0].as_numpy()]


if __name__ == "__main__":
    given = (*sys.argv[2:], np.array(json.load(sys.stdin)))
    answers = (
        with_mlserver(*given) if sys.argv[1] == "mlserver" else asyncio.run(with_kserve(*given))
    )
    print(json.dumps([np.asarray(answer).tolist() for answer in answers]))
