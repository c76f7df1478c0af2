"""The path of one request: validate, charge, call the model, add noise, store, answer."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ringfence.caller import Caller
from ringfence.keys import Key
from ringfence.monitor.space import Space
from ringfence.policy.gate import Gate, Refusal, Ticket
from ringfence.privacy.mechanism import Mechanism, UpstreamFault
from ringfence.privacy.outputs import OutputSpec
from ringfence.protection import Call, Outputs, ProtectedModel, Reply
from ringfence.queries import Inputs
from ringfence_schemas.policy import Certified
from ringfence_services.sidecar.metrics import Metrics
from ringfence_services.sidecar.repeats import Repeats, repeat_of
from ringfence_services.sidecar.ticks import TickBatcher, Ticks
from ringfence_services.sidecar.uplink import Uplink

__all__ = ["Answer", "Refusal", "Replica", "ServedModel"]

Fetch = Callable[[], Awaitable[Mapping[str, np.ndarray]]]

THREAD_CELLS = 1_000_000  # inputs from this size up are described off the event loop


class Answer(NamedTuple):
    outputs: Outputs
    noise: float
    request_id: str


@dataclass(frozen=True)
class ServedModel:
    protected: ProtectedModel | None  # None in shadow mode, while a reference is being collected
    outputs: Mapping[str, OutputSpec]
    upstream: str

    @property
    def space(self) -> Space | None:
        return self.protected.profile.space if self.protected else None

    @property
    def certified(self) -> Certified | None:
        return self.protected.terms.certified if self.protected else None


class Replica:
    def __init__(
        self,
        models: Mapping[str, ServedModel],
        key: Key,
        uplink: Uplink,
        *,
        sole: bool,
        shadow: bool,
        patience: float,
    ) -> None:
        self.models, self.key, self.uplink, self.shadow = models, key, uplink, shadow
        self.protected = {name: m.protected for name, m in models.items() if m.protected}
        self.metrics = Metrics(uplink, {name: m.mechanism for name, m in self.protected.items()})
        self.on_inputs: Callable[[str, str, Inputs], None] | None = None
        self._patience = 0.0 if shadow and not sole else patience
        self._gate = Gate(uplink.mirror, sole)
        self._repeats = Repeats()
        uplink.on_erase = self._repeats.clear
        self._ids: list[str] = []
        self._describing = ThreadPoolExecutor(1, "describe")
        self._screens: dict[str, TickBatcher[Call]] = {}
        self._releases: dict[str, TickBatcher[Reply]] = {}
        ticks = Ticks()
        for name, model in self.protected.items():
            self._screens[name] = TickBatcher(ticks, partial(self._screen, model))
            self._releases[name] = TickBatcher(ticks, partial(self._release, model))
            self._gate.open(name, uplink.now())
        uplink.flush()

    def request_id(self) -> str:
        """Random, so that ids tell a client nothing about the service's other traffic."""
        if not self._ids:
            block = os.urandom(12 * 256).hex()
            self._ids = [block[start : start + 24] for start in range(0, len(block), 24)]
        return self._ids.pop()

    async def answer(
        self, model: str, caller: Caller, inputs: Inputs, fetch: Fetch, repeat_key: bytes | None
    ) -> Answer:
        """Raises `InputError`, `Refusal` or `UpstreamFault`, and none of them costs anything.

        In shadow mode the client already has its answer, and `fetch` only reads it.
        """
        if self.on_inputs:
            self.on_inputs(model, caller.account, inputs)
        protected, ts = self.protected.get(model), self.uplink.now()
        if protected is None:
            return Answer({}, 0.0, self.request_id())
        call = protected.call(self.request_id(), caller, inputs, ts)
        request = call.request
        request.shadow = self.shadow
        repeat = repeat_of(caller.account, model, repeat_key) if repeat_key else None
        try:
            if repeat and (stored := self._repeats.get(repeat, ts)):
                request.noise = stored.noise
                self._gate.record(request, "repeated")
                return Answer(stored.outputs, stored.noise, request.id)
            await self._screens[model].submit(call)
            ticket = self._gate.admit(request, call.off_support, self._is_patient())
            ticket = ticket or await self._wait_for_admission(call)
            reply = Reply(call, ticket, await self._fetch(protected.mechanism, fetch, ticket))
            try:
                await self._releases[model].submit(reply)
            except OSError:
                request.outcome = "unavailable"
                raise Refusal(503, "spending cannot be recorded", 5, request.id) from None
            if repeat and reply.outputs:
                self._repeats.put(repeat, ts, reply.outputs, request.noise)
            return Answer(reply.outputs, request.noise, request.id)
        except Refusal:
            if not self.shadow:
                raise
            return Answer({}, 0.0, request.id)
        finally:
            self.uplink.flush_soon()
            if request.seq:
                self.metrics.count(request, call.off_support, self.uplink.now() - ts)

    def _is_patient(self) -> bool:
        return self._patience > 0 and not self.uplink.stalled

    async def _wait_for_admission(self, call: Call) -> Ticket:
        deadline, ticket = self.uplink.now() + self._patience, None
        try:
            while ticket is None:
                patient = await self.uplink.hear(deadline) and self._is_patient()
                ticket = self._gate.admit(call.request, call.off_support, patient)
        except asyncio.CancelledError:
            self._gate.record(call.request, "failed")
            raise
        return ticket

    async def _fetch(self, mechanism: Mechanism, fetch: Fetch, ticket: Ticket) -> Outputs:
        rows = ticket.request.rows
        try:
            try:
                raw = await fetch()
            except UpstreamFault:
                if not mechanism.certified:
                    raise
                raw = None  # a failure may depend on the private data, so it must not show
            try:
                return mechanism.accept(raw, rows)
            except UpstreamFault:
                if self.shadow:  # the client got an answer, though not one that shows flips
                    return {}
                raise
        except BaseException:
            self._gate.abandon(ticket)
            raise

    def _screen(self, model: ProtectedModel, calls: list[Call]) -> Awaitable[None] | None:
        if (
            model.profile.space.is_slow
            or sum([call.prepared.size for call in calls]) >= THREAD_CELLS
        ):
            return self._screen_in_thread(model, calls)
        model.screen(calls, model.describe(calls))
        return None

    async def _screen_in_thread(self, model: ProtectedModel, calls: list[Call]) -> None:
        loop = asyncio.get_running_loop()
        model.screen(calls, await loop.run_in_executor(self._describing, model.describe, calls))

    def _release(self, model: ProtectedModel, replies: list[Reply]) -> None:
        try:
            model.release(replies)
        finally:
            for reply in replies:
                self._gate.commit(reply.ticket)
        self.uplink.flush()
