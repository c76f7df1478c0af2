"""Receives the CloudEvents of KServe's payload logger, and sends their queries to Kafka."""

import asyncio
import json
import logging
import secrets
from contextlib import AsyncExitStack
from pathlib import Path

import msgspec
from msgspec import Raw
from multidict import CIMultiDict

from ringfence.queries import Inputs, count_rows
from ringfence_schemas.errors import InputError
from ringfence_services.publish.observer import Observer
from ringfence_services.sidecar.app import CLUSTER_START_SECONDS, STOP_SECONDS
from ringfence_services.sidecar.front import jsondata
from ringfence_services.sidecar.front.backend import Backend, Reply, Request
from ringfence_services.sidecar.front.connections import HttpRequest, listen
from ringfence_services.sidecar.front.errors import Rejection, as_rejection
from ringfence_services.sidecar.front.identity import Identity
from ringfence_services.sidecar.front.limits import Memory, check_values, inflate
from ringfence_services.sidecar.front.protocols.predictions import V1Call
from ringfence_services.sidecar.front.protocols.v2 import V2Call
from ringfence_services.sidecar.front.protocols.v2_wire import HEAD_LENGTH
from ringfence_services.sidecar.front.settings import FrontSettings
from ringfence_services.sidecar.front.upstream import Upstream
from ringfence_services.sidecar.home import Home
from ringfence_services.sidecar.replica import ServedModel
from ringfence_services.sidecar.uplink import Uplink
from ringfence_services.watch import Watch
from ringfence_streams.link import KafkaLink
from ringfence_streams.settings import KafkaSettings

REQUEST = "org.kubeflow.serving.inference.request"
SPOOL_BYTES = 2**30
GZIP = b"\x1f\x8b"

log = logging.getLogger(__name__)


# The model has answered already, so a field that a sidecar would refuse must not hide the query.
class _Body(msgspec.Struct):
    instances: Raw = Raw()
    inputs: Raw = Raw()


class _Tensor(msgspec.Struct):
    name: str
    shape: list[int]
    datatype: str
    data: Raw


_BODY, _TENSORS = msgspec.json.Decoder(_Body), msgspec.json.Decoder(list[_Tensor])
_METADATA = msgspec.json.Decoder(dict[str, list[str]] | None)


class Receiver:
    def __init__(self, model: Observer, uplink: Uplink, settings: FrontSettings) -> None:
        self._model, self._uplink, self._settings = model, uplink, settings
        self._identity = Identity(settings, {}, model.key)
        never_called = Upstream("http://localhost", 1)
        self._backend = Backend(model.name, ServedModel(model, {}, ""), never_called, shadow=True)

    async def handle(self, http: HttpRequest) -> Reply:
        try:
            if http.rejection:
                raise http.rejection
            if http.method == "POST" and "Ce-Type" not in http.headers:
                raise InputError("expected a CloudEvent in binary mode, with a Ce-Type header")
            if http.headers.get("Ce-Type") == REQUEST:  # a response holds raw outputs: drop it
                self._observe(http, http.take_body())
        except Exception as error:
            rejection = as_rejection(error)
            log.warning("an event was refused with status %d", rejection.status)
            return Reply(jsondata.encode({"error": rejection.message}), status=rejection.status)
        return Reply(b"{}")

    def _observe(self, http: HttpRequest, body: bytes) -> None:
        listed = http.headers.get("Ce-Metadata", "null").encode(errors="surrogateescape")
        metadata = jsondata.decode(listed, _METADATA) or {}
        headers = CIMultiDict((name, value) for name in metadata for value in metadata[name])
        caller = self._identity.caller(http.peer, headers)
        if body.startswith(GZIP):  # the logger does not pass Content-Encoding on
            body = inflate(body, "gzip", self._settings.max_body)
        check_values(body.count(b","), self._settings.max_body)
        inputs, model = self._inputs(headers, body), self._model
        if count_rows(inputs) > self._settings.max_rows:
            raise Rejection(413, f"the request has more than {self._settings.max_rows} rows")
        # Clients can choose Ce-Id, so two events with one id are two queries.
        call = model.call(secrets.token_hex(12), caller, inputs, self._uplink.now())
        model.observe([call])
        self._uplink.mirror.send(call.request)
        try:
            self._uplink.flush()
        except OSError:
            raise Rejection(503, "the spool cannot be written") from None

    def _inputs(self, headers: CIMultiDict[str], body: bytes) -> Inputs:
        protocol: type[V1Call | V2Call] = V2Call
        if HEAD_LENGTH not in headers:
            known = jsondata.decode(body, _BODY)
            try:
                body = jsondata.encode({"inputs": _TENSORS.decode(known.inputs)})
            except msgspec.DecodeError:
                style = "instances" if known.instances else "inputs"
                protocol, body = V1Call, jsondata.encode({style: getattr(known, style) or None})
        return protocol(Request(self._backend, "", "", headers, body, ())).inputs


async def receive(
    kafka: KafkaSettings, model: Observer, settings: FrontSettings, data_dir: Path, replace: bool
) -> None:
    models = {model.name: model}
    uplink = Uplink(Home(data_dir), models, shadow=True, replace=replace, spool_bytes=SPOOL_BYTES)
    receiver = Receiver(model, uplink, settings)
    async with AsyncExitStack() as stack:
        link = KafkaLink(kafka).run(uplink.journal, uplink.deliver)
        watch = Watch(stack, link, uplink.maintain(), uplink.rejection)
        await watch.until(uplink.settle(CLUSTER_START_SECONDS))
        async with listen(receiver.handle, settings, Memory(settings)) as url:
            print(json.dumps({"url": url}), flush=True)
            await watch.until(asyncio.Event().wait())
        await uplink.settle(STOP_SECONDS)
        await uplink.tidy(roll=True)
