"""The whole loop around a Python function, in this process and in memory."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ringfence.caller import Caller
from ringfence.engine import Engine
from ringfence.keys import Key
from ringfence.policy.gate import Gate, Ticket
from ringfence.policy.mirror import Mirror
from ringfence.privacy.mechanism import Mechanism, MechanismSettings
from ringfence.privacy.outputs import parse_output
from ringfence.profile import Profile
from ringfence.protection import Call, ProtectedModel, Reply
from ringfence.queries import Inputs
from ringfence.report import Report
from ringfence_schemas.decisions import Alert
from ringfence_schemas.errors import InputError
from ringfence_schemas.events import Batch
from ringfence_schemas.policy import Policy

MODEL, OUTPUT = "model", "output"
SETTLE_ROWS = 32  # links take effect within this many rows
SETTLE_SECONDS = 1.0
ALERTS_KEPT = 1_000


class Guard:
    """Wraps `predict`, which maps rows of input to one array with a row for each.

    Spending lasts as long as the object does; the sidecar's lasts through restarts. Threads may
    share a Guard, and `predict` runs outside its lock.
    """

    def __init__(
        self,
        predict: Callable[[Any], Any],
        reference: Profile | Any,
        *,
        output: str = "probabilities",
        policy: Policy | None = None,
        settings: MechanismSettings | None = None,
        secret: bytes | None = None,
        head: bytes | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        profile = reference if isinstance(reference, Profile) else Profile.fit(_rows(reference))
        self.key = Key(secret or secrets.token_bytes(32))
        outputs = dict([parse_output(f"{OUTPUT}={output}")])
        self.mechanism = Mechanism(
            outputs, profile.space, self.key, settings or MechanismSettings(), MODEL, head=head
        )
        self.engine = Engine()
        self.alerts: deque[Alert] = deque(maxlen=ALERTS_KEPT)
        self._predict, self._clock = predict, clock
        self._model = ProtectedModel(MODEL, profile, self.mechanism, policy or Policy(), self.key)
        self._mirror = Mirror("guard", 1, {MODEL: self._model.terms})
        self._gate = Gate(self._mirror, sole=True)
        self._lock = threading.Lock()
        self._unsettled_rows, self._settled_at = 0, clock()
        self._mirror.send(self._model.registration(self._settled_at))

    def predict(self, caller: str | Caller, inputs: Any, ts: float | None = None) -> np.ndarray:
        """The noisy answer. Raises `Refusal` past a budget, and `InputError` for bad inputs."""
        caller = caller if isinstance(caller, Caller) else Caller(str(caller))
        ts = self._clock() if ts is None else float(ts)
        call = self._model.call(secrets.token_hex(12), caller, _rows(inputs), ts)
        with self._lock:
            self._model.screen([call], self._model.describe([call]))
            ticket = self._admit(call)
        try:
            outputs = self._accept(inputs, call.request.rows)
        except BaseException:
            with self._lock:
                self._gate.abandon(ticket)
            raise
        reply = Reply(call, ticket, outputs)
        with self._lock:
            self._gate.commit(ticket)
            self._model.release([reply])
            self._unsettled_rows += call.request.rows
        return reply.outputs[OUTPUT]

    def report(self) -> Report:
        """The coalitions so far, with their evidence."""
        with self._lock:
            self._settle(self._settled_at)
            return self.engine.report()

    def _admit(self, call: Call) -> Ticket:
        ts = call.request.ts
        overdue = abs(ts - self._settled_at) >= SETTLE_SECONDS
        if overdue or max(self._unsettled_rows, len(self._mirror.outbox)) >= SETTLE_ROWS:
            self._settle(ts)
        patient = True
        while (ticket := self._gate.admit(call.request, call.off_support, patient)) is None:
            patient = bool(self._mirror.outbox)
            self._settle(ts)
        return ticket

    def _accept(self, inputs: Any, rows: int) -> dict[str, np.ndarray]:
        try:
            raw = {OUTPUT: np.asarray(self._predict(inputs))}
        except Exception:
            if not self.mechanism.certified:
                raise
            return self.mechanism.accept(None, rows)
        if raw[OUTPUT].dtype.kind in "US":
            raw[OUTPUT] = raw[OUTPUT].astype(object)
        return self.mechanism.accept(raw, rows)

    def _settle(self, ts: float) -> None:
        self._unsettled_rows, self._settled_at = 0, ts
        while self._mirror.outbox:
            events, self._mirror.outbox = self._mirror.outbox, []
            step = self.engine.handle([Batch(self._mirror.origin, events)])
            self.alerts += step.record.alerts
            for update in step.updates:
                self._mirror.apply(update, ts)


def _rows(inputs: Any) -> Inputs:
    """Lists, arrays, data frames and mappings of columns."""
    if isinstance(inputs, Mapping) or hasattr(inputs, "columns"):
        return {str(name): _column(values) for name, values in inputs.items()}
    return _column(inputs)


def _column(values: Any) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError("the rows are not all the same length") from None
    return np.asarray(values, object) if array.dtype.kind in "US" else array
