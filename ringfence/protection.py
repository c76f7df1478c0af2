"""What happens to a call's rows before and after the model sees them, many calls at a time."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from ringfence.caller import Caller, actor_of
from ringfence.collusion.derived import DerivedIndex
from ringfence.keys import Key
from ringfence.policy.allocation import Terms
from ringfence.policy.gate import Ticket
from ringfence.privacy.mechanism import Mechanism
from ringfence.profile import Describer, Description, Profile
from ringfence.queries import Inputs
from ringfence_schemas.errors import InputError
from ringfence_schemas.events import Register, Request
from ringfence_schemas.policy import Policy

Outputs = dict[str, np.ndarray]


class Call(msgspec.Struct, gc=False):
    request: Request
    prepared: np.ndarray
    strangeness: bytes = b""
    off_support: int = 0


class Reply(msgspec.Struct, gc=False):
    """An admitted call whose raw outputs `release` will replace with noisy ones."""

    call: Call
    ticket: Ticket
    outputs: Outputs


class ProtectedModel:
    def __init__(
        self, name: str, profile: Profile, mechanism: Mechanism, policy: Policy, key: Key
    ) -> None:
        self.name, self.profile, self.mechanism = name, profile, mechanism
        self.terms = Terms(mechanism.adjust(policy), mechanism.certified)
        self._key_id = key.id
        self._describer = Describer(profile, key)
        self._derived = DerivedIndex(profile.baseline)

    def registration(self, ts: float, shadow: bool = False, replace: bool = False) -> Register:
        return Register(
            ts=ts,
            model=self.name,
            profile=self.profile.to_bytes(),
            key_id=self._key_id,
            policy=self.terms.policy,
            certified=self.terms.certified,
            shadow=shadow,
            replace=replace,
        )

    def call(self, request_id: str, caller: Caller, inputs: Inputs, ts: float) -> Call:
        """Raises `InputError` for inputs that do not fit the profile."""
        prepared = self.profile.space.prepare(inputs)
        if not len(prepared):
            raise InputError("the request has no rows")
        request = Request(
            ts=ts,
            id=request_id,
            model=self.name,
            account=caller.account,
            rows=len(prepared),
            org=caller.org,
            plan=caller.plan,
            signals=caller.signals,
            profile=self.profile.id,
        )
        return Call(request, prepared)

    def describe(self, calls: Sequence[Call]) -> Description:
        """The costly half of screening. It changes nothing, so it may run in another thread."""
        return self._describer.describe(_join([call.prepared for call in calls]))

    def screen(self, calls: Sequence[Call], described: Description) -> None:
        """Note in each call's event what its rows look like, and which are off-support."""
        actors: list[str] = []
        for call in calls:
            actors += [actor_of(call.request.account, call.request.org)] * call.request.rows
        derived = self._derived.check(described.traits, actors)
        off_support = ((described.strangeness > 1) | derived).tobytes()
        coords, traits = described.coords.tobytes(), described.traits.tobytes()
        strangeness = described.strangeness.astype(np.float32, copy=False).tobytes()
        coord_bytes, trait_bytes = self.profile.row_bytes
        end = 0
        for call in calls:
            request = call.request
            start, end = end, end + request.rows
            request.coords = coords[start * coord_bytes : end * coord_bytes]
            request.traits = traits[start * trait_bytes : end * trait_bytes]
            request.off_support = off_support[start:end]
            call.strangeness = strangeness[start * 4 : end * 4]
            call.off_support = request.off_support.count(1)

    def release(self, replies: Sequence[Reply]) -> None:
        alike: dict[tuple[Any, ...], list[Reply]] = {}
        for reply in replies:
            shapes = tuple([(name, a.shape[1:], a.dtype) for name, a in reply.outputs.items()])
            alike.setdefault(shapes, []).append(reply)
        for shapes, group in alike.items():
            if shapes:
                self._release_alike(group)

    def _release_alike(self, replies: Sequence[Reply]) -> None:
        tickets = [reply.ticket for reply in replies]
        # An ordinary customer's rare outlier keeps its full answer.
        terms = [(t.noise, t.off_support_noise, 1 if t.tolerated else math.inf) for t in tickets]
        by_row = np.array(terms).repeat([t.request.rows for t in tickets], axis=0)
        noise, ceilings = by_row[:, 0], by_row[:, 2]
        if any(reply.call.off_support for reply in replies):
            off_support = np.frombuffer(b"".join([t.request.off_support for t in tickets]), bool)
            noise = np.where(off_support, by_row[:, 1], noise)
        raw = {name: _join([r.outputs[name] for r in replies]) for name in replies[0].outputs}
        coords = np.frombuffer(b"".join([r.call.request.coords for r in replies]), np.float32)
        strangeness = np.frombuffer(b"".join([r.call.strangeness for r in replies]), np.float32)
        noisy = self.mechanism.release(
            raw, coords.reshape(len(noise), -1), np.minimum(strangeness, ceilings), noise
        )
        flipped = self.mechanism.flips(raw, noisy) if replies[0].call.request.shadow else None
        end = 0
        for reply in replies:
            start, end = end, end + reply.call.request.rows
            reply.outputs = {name: values[start:end] for name, values in noisy.items()}
            if flipped is not None:
                reply.call.request.compared = True
                reply.call.request.flips = int(flipped[start:end].sum())


def _join(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
