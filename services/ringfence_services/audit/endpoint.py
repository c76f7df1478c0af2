"""A blocking client of one V2 inference route, for any number of accounts."""

import http.client
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec
import numpy as np

from ringfence_schemas.errors import InputError
from ringfence_services.audit.tensors import Signature, Tensor

TIMEOUT_SECONDS = 150
LONGEST_PAUSE = 10  # a shorter Retry-After is a rate limit to wait out; a longer one is a budget
PAUSES = 5  # for one request
_CONNECTIONS = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}


class _Tensors(msgspec.Struct):
    inputs: list[Tensor] | None = None
    outputs: list[Tensor] | None = None


class Endpoint:
    """It calls the given address alone: no proxy, no redirect."""

    def __init__(
        self,
        url: str,
        *,
        account_header: str = "X-Account-Id",
        headers: Mapping[str, str] | None = None,
        output: str = "",
    ) -> None:
        self.url, self.output = url, output
        self.signature = Signature((), ())
        self.statuses: Counter[int] = Counter()
        self.complaint = ""  # of the last request that was not answered
        self.noisy = False  # Ringfence has put noise in an answer
        self._account_header = account_header
        self._headers = {"Content-Type": "application/json", **(headers or {})}
        try:
            parts = urlsplit(url)
            self._connection = _CONNECTIONS[parts.scheme](parts.netloc, timeout=TIMEOUT_SECONDS)
            if not parts.path.strip("/"):
                raise ValueError("no route")
        except KeyError, ValueError, http.client.InvalidURL:
            raise InputError(f"expected http://HOST/v2/models/NAME/infer, not {url!r}") from None
        self._path, self._query = parts.path, parts.query and f"?{parts.query}"

    def close(self) -> None:
        self._connection.close()

    def declared_inputs(self, account: str) -> Sequence[Tensor]:
        """From the model's metadata, which many servers leave empty or do not offer."""
        status, _, body = self._call("GET", self._path.removesuffix("/infer"), account, None)
        try:
            return (status == 200 and msgspec.json.decode(body, type=_Tensors).inputs) or ()
        except msgspec.DecodeError:
            return ()

    def check(self, account: str, row: np.ndarray, *, seek_scores: bool = True) -> bool:
        """Fail unless the route takes this row or is out of budget. False if it gives labels."""
        answer = self.infer(account, row)
        if answer is None and not self.statuses[429]:
            raise InputError(f"{self.url} answered {self.complaint}")
        if seek_scores and answer is not None and answer.shape[1] == 1 and not self.output:
            self.output = "predict_proba"  # MLServer gives scores only to those who ask
            if (scores := self.infer(account, row)) is None:
                self.output = ""
            else:
                answer = scores
        self.statuses.clear()
        return answer is None or not is_labels(answer)

    def infer(self, account: str, rows: np.ndarray) -> np.ndarray | None:
        """The most telling output, one row a query, or None if the request was refused."""
        request: dict[str, Any] = self.signature.request(rows)
        if self.output:
            request["outputs"] = [{"name": self.output}]
        payload = msgspec.json.encode(request)
        for pauses_left in range(PAUSES, -1, -1):
            status, pause, body = self._call("POST", self._path, account, payload)
            self.statuses[status] += 1
            if status == 200:
                return self._read(body, len(rows))
            if not (pauses_left and pause.isdecimal() and int(pause) <= LONGEST_PAUSE):
                break
            time.sleep(int(pause))
        self.complaint = f"{status}: {body[:300].decode(errors='replace')!r}"
        return None

    def _read(self, body: bytes, rows: int) -> np.ndarray:
        try:
            tensors = msgspec.json.decode(body, type=_Tensors).outputs or []
            named = [tensor for tensor in tensors if tensor.name == self.output]
            arrays = [tensor.array(rows) for tensor in named or tensors]
            return max(arrays, key=lambda array: (_sums_to_one(array), array.dtype != object))
        except (ValueError, TypeError) as error:
            raise InputError(f"{self.url} did not give one V2 output a row: {error}") from None

    def _call(
        self, method: str, path: str, account: str, payload: bytes | None
    ) -> tuple[int, str, bytes]:
        """The status, `Retry-After` and body."""
        headers = {**self._headers, self._account_header: account}
        was_open = self._connection.sock is not None
        try:
            self._connection.request(method, path + self._query, payload, headers)
            response = self._connection.getresponse()
            self.noisy |= response.getheader("Ringfence-Noise", "0") != "0"
            return response.status, response.getheader("Retry-After", ""), response.read()
        except (OSError, ValueError, OverflowError, http.client.HTTPException) as error:
            self._connection.close()
            if was_open and not isinstance(error, TimeoutError):  # servers drop idle connections
                return self._call(method, path, account, payload)
            raise InputError(f"cannot call {self.url}: {error}") from None


def is_labels(answers: np.ndarray) -> bool:
    return answers.dtype == object and answers.shape[1] == 1


def _sums_to_one(array: np.ndarray) -> bool:
    return array.dtype != object and bool(np.allclose(array.sum(axis=1), 1, atol=0.05))
