"""The Kafka messages that follow from one step of the coordinator."""

from collections.abc import Iterator

import msgspec

from ringfence.coordinator import Coordinator
from ringfence.step import Step
from ringfence_schemas.events import Batch
from ringfence_streams.agents.homework import assign
from ringfence_streams.parts import PART_BYTES, Message, split
from ringfence_streams.topics import Topics

KEPT_BYTES = 512 * 2**10
CLOUD_EVENT = [("content-type", b"application/cloudevents+json")]


class DeadLetter(msgspec.Struct, kw_only=True):
    version: int = 1
    topic: str
    offset: int  # of the message, or of the last one that was handled with it
    reason: str
    value: bytes  # its first 512 KiB, as base64


def dead_letter(topics: Topics, offset: int, reason: object, value: bytes | None) -> Message:
    kept = (value or b"")[:KEPT_BYTES]
    letter = DeadLetter(topic=topics.queries, offset=offset, reason=str(reason)[:1000], value=kept)
    return Message(topics.dead_letters, msgspec.json.encode(letter))


def messages_of(
    step: Step, coordinator: Coordinator, topics: Topics, partitions: int, offset: int
) -> Iterator[Message]:
    for update in step.updates:
        yield from split(topics.leases, update.to_bytes())
    for profile in step.profiles:
        yield from split(topics.profiles, profile.to_bytes())
    for partition, homework in assign(step, coordinator, partitions).items():
        yield from split(topics.lessons, homework.to_bytes(), partition)
    for origin, event, reason in step.rejected:
        yield dead_letter(topics, offset, reason, Batch(origin, [event]).to_bytes())
    for message in _public(step, topics):
        if len(message.key or b"") + len(message.value or b"") > PART_BYTES:
            raise ValueError(f"it leads to a record that is too large for {message.topic}")
        yield message
    lean = [msgspec.structs.replace(r, coords=b"", traits=b"") for r in step.record.requests]
    yield from split(topics.records, msgspec.structs.replace(step.record, requests=lean).to_bytes())


def _public(step: Step, topics: Topics) -> Iterator[Message]:
    for decision in step.record.decisions:
        yield Message(topics.decisions, msgspec.json.encode(decision), decision.account.encode())
    decided = {decision.account for decision in step.record.decisions}
    for account in step.erased:
        if account not in decided:  # it may have come back within the step
            yield Message(topics.decisions, None, account.encode())
    for alert in step.record.alerts:
        value = msgspec.json.encode(alert)
        yield Message(topics.alerts, value, alert.subject.encode(), headers=CLOUD_EVENT)
