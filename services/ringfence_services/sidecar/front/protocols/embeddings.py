"""OpenAI-compatible embeddings."""

import base64
from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta, Raw

from ringfence_services.sidecar.front import jsondata
from ringfence_services.sidecar.front.backend import Call, Outputs, Reply, Request
from ringfence_services.sidecar.front.jsondata import Strict
from ringfence_services.sidecar.front.upstream import Response

Texts = (
    str | Annotated[list[str], Meta(min_length=1, max_length=16_384)]
)  # token ids cannot be monitored


class _Embed(Strict):
    input: Texts
    model: str | None = None
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: Annotated[int, Meta(ge=1)] | None = None
    user: str | None = None


class _Embedding(msgspec.Struct):
    embedding: Raw
    index: int = 0


class _Usage(msgspec.Struct):
    prompt_tokens: int = 0
    total_tokens: int = 0


class _Result(msgspec.Struct):
    data: list[_Embedding]
    usage: _Usage | None = None


_EMBED, _RESULT = msgspec.json.Decoder(_Embed), msgspec.json.Decoder(_Result)


def as_rows(texts: str | list[str]) -> np.ndarray:
    return np.array([texts] if isinstance(texts, str) else texts, object)


class EmbeddingsCall(Call):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._asked = jsondata.decode(request.body, _EMBED)
        self._usage = _Usage()  # a repeat uses no tokens
        self.inputs = as_rows(self._asked.input)
        self.payload = jsondata.encode(_Embed(self._asked.input, self.backend.name, "float"))

    def read(self, response: Response, body: bytes) -> Outputs:
        result = jsondata.decode(body, _RESULT, raw=True)
        if result.usage and not self.backend.certified:
            self._usage = result.usage
        rows = sorted(result.data, key=lambda each: each.index)
        vectors = np.stack([_vector(row.embedding) for row in rows])
        return {self.backend.name_unnamed("embedding"): vectors}

    def write(self, outputs: Mapping[str, np.ndarray]) -> Reply:
        vectors = next(iter(outputs.values()))
        if (width := self._asked.dimensions) and width < vectors.shape[-1]:
            # Cut after the noise, so that each width is not another look at the raw vector.
            vectors = vectors[..., :width]
            vectors = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-30)
        as_base64 = self._asked.encoding_format == "base64"
        data = [
            {
                "object": "embedding",
                "index": index,
                "embedding": row.astype("<f4").tobytes() if as_base64 else jsondata.dumps(row),
            }
            for index, row in enumerate(vectors)
        ]
        result = {"object": "list", "data": data, "model": self.backend.name, "usage": self._usage}
        return Reply(jsondata.encode(result))


def _vector(data: Raw) -> np.ndarray:
    if memoryview(data)[0] == ord('"'):
        return np.frombuffer(base64.b64decode(jsondata.loads(data)), "<f4")
    return jsondata.read_array(data)
