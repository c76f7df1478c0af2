from ringfence.collusion.linker import Linker
from ringfence.policy.ledger import Ledger
from ringfence_schemas.events import Batch, LeaseRequest, Register, Request
from ringfence_schemas.policy import Policy
from ringfence_services.sidecar.embedded.durable import DurableEngine
from tests.support.cluster import profile


def test_batches_that_break_the_core_are_charged_and_settled_at_the_next_start(
    tmp_path, monkeypatch
):
    coords, traits = (bytes(2 * size) for size in profile().row_bytes)
    rows = {"rows": 2, "coords": coords, "traits": traits, "off_support": bytes(2)}
    request = {"ts": 1, "id": "r", "model": "m", "account": "ann", "profile": profile().id, **rows}
    lease = LeaseRequest(seq=4, ts=1, id="l", model="m", period=0, amount=1, pool="service")
    crashed, stored = DurableEngine(tmp_path), profile().to_bytes()
    assert not list(crashed.recover())
    for events in (
        [Register(seq=1, ts=1, model="m", profile=stored, key_id="", policy=Policy())],
        [Request(seq=2, **request)],
        [Request(seq=3, **request), lease],
    ):
        crashed.store(Batch("replica", events))
    monkeypatch.setattr(Linker, "observe", lambda *_: 1 / 0)
    monkeypatch.setattr(Ledger, "lease", lambda *_: 1 / 0)

    restarted = DurableEngine(tmp_path)
    assert [len(step.record.requests) for step in restarted.recover()] == [0, 1, 1]
    coordinator = restarted.engine.coordinator
    assert coordinator.ledger.book("m", 0).accounts["ann"].rows == 4
    assert coordinator.settled == {"replica": 4}
