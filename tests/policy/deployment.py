"""Replicas, a coordinator and the queues between them, moved one step at a time by a test."""

import itertools

from ringfence.coordinator import Coordinator
from ringfence.engine import answer
from ringfence.policy.allocation import Terms
from ringfence.policy.gate import Gate, Refusal
from ringfence.policy.mirror import Mirror
from ringfence_schemas.events import Batch, Command, Register, Request
from ringfence_schemas.updates import Update

MODEL = "m"
IDS = itertools.count()


class Replica:
    def __init__(self, deployment, origin):
        self.deployment, self.origin = deployment, origin
        self.journal, self.boot, self.saved = [], 0, None
        self.start()

    def start(self):
        """Also a crash: all but the journal and the saved copy of the ledger is lost."""
        d = self.deployment
        self.boot += 1
        self.heard = len(d.updates)
        self.mirror = Mirror(self.origin, self.boot, {MODEL: Terms(d.policy, d.certified)})
        if self.saved:
            self.mirror.load(Update.from_bytes(self.saved))
        self.mirror.recover(self.journal)
        self.gate = Gate(self.mirror, sole=d.sole)
        self.mirror.send(
            Register(
                ts=d.ts,
                model=MODEL,
                profile=d.profile,
                key_id="k",
                policy=d.policy,
                certified=d.certified,
            )
        )
        self.gate.open(MODEL, d.ts)
        self.flush()

    def flush(self):
        self.journal += self.mirror.outbox
        self.mirror.outbox = []

    def request(self, account, rows=1, off=0, **fields):
        return Request(
            ts=self.deployment.ts,
            id=f"r{next(IDS)}",
            model=MODEL,
            account=account,
            rows=rows,
            off_support=b"\1" * off + b"\0" * (rows - off),
            **fields,
        )

    def admit(self, request, patient=True):
        try:
            return self.gate.admit(request, request.off_support.count(1), patient)
        finally:
            self.flush()

    def commit(self, ticket):
        self.gate.commit(ticket)
        self.flush()
        self.deployment.answers.append(ticket.request)

    def ask(self, account, rows=1, off=0, online=True, **fields):
        """One whole call. Returns the answered request, or the refusal's status."""
        request = self.request(account, rows, off, **fields)
        try:
            ticket = self.admit(request, online)
            if ticket is None:
                self.deployment.sync()
                ticket = self.admit(request) or self.admit(request, patient=False)
        except Refusal as refusal:
            return refusal.status
        self.commit(ticket)
        return request

    def command(self, action, *accounts, **fields):
        ts = self.deployment.ts
        self.mirror.send(
            Command(ts=ts, id=f"c{next(IDS)}", action=action, accounts=accounts, **fields)
        )
        self.flush()

    def send(self, start=None, count=None):
        """Deliver journal entries; a `start` below the last delivery repeats some."""
        d = self.deployment
        done = sum(e.seq <= d.coordinator.settled.get(self.origin, 0) for e in self.journal)
        start = done if start is None else min(start, done)
        batch = Batch(self.origin, self.journal[start:][:count])
        surveys = d.handle(batch)
        d.handle(Batch("monitor", [answer(survey, [], d.ts) for survey in surveys]))

    def hear(self, again=0):
        updates = self.deployment.updates
        for update in updates[max(self.heard - again, 0) if again else self.heard :]:
            self.mirror.apply(Update.from_bytes(update), self.deployment.ts)
        self.heard = len(updates)
        self.saved = self.mirror.as_update().to_bytes()
        self.flush()


class Deployment:
    """The Monitor sees nothing here, so each row counts as one equivalent query."""

    def __init__(self, profile, policy, replicas=1, certified=None):
        self.profile, self.policy, self.certified = profile.to_bytes(), policy, certified
        self.sole = replicas == 1
        self.ts = 1_000.0
        self.coordinator = Coordinator()
        self.updates, self.answers, self.records = [], [], []
        self.replicas = [Replica(self, f"replica-{n}") for n in range(replicas)]
        self.sync()

    def handle(self, batch):
        step = self.coordinator.handle([Batch.from_bytes(batch.to_bytes())])
        self.updates += [update.to_bytes() for update in step.updates]
        self.records.append(step.record)
        return step.surveys

    def sync(self):
        for _ in range(2):
            for replica in self.replicas:
                replica.send()
            for replica in self.replicas:
                replica.hear()

    @property
    def book(self):
        return self.coordinator.ledger.book(MODEL, self.policy.period_of(self.ts))

    @property
    def decisions(self):
        return {d.account: d for record in self.records for d in record.decisions}

    @property
    def alerts(self):
        return [alert for record in self.records for alert in record.alerts]
