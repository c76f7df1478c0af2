"""Reads the alerts topic, with kafka-python."""

import logging
from collections.abc import Iterator
from contextlib import closing

import msgspec
from kafka import KafkaConsumer, TopicPartition

from ringfence_schemas.decisions import Alert
from ringfence_schemas.errors import InputError
from ringfence_streams.admin import connect
from ringfence_streams.clients import hush
from ringfence_streams.settings import KafkaSettings
from ringfence_streams.topics import Topics

log = logging.getLogger(__name__)


def read_alerts(settings: KafkaSettings, follow: bool) -> Iterator[Alert]:
    """All that Kafka still holds, and with `follow` those to come."""
    hush()
    partition = TopicPartition(Topics(settings.kafka_prefix).alerts, 0)
    with connect(settings) as admin:
        if partition.topic not in admin.list_topics():
            raise InputError(f"there is no topic {partition.topic}: start `ringfence worker` first")
        options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
        with closing(KafkaConsumer(**options, **settings.client_options())) as consumer:
            consumer.assign([partition])
            end = consumer.end_offsets([partition])[partition]
            while follow or consumer.position(partition) < end:
                for message in consumer.poll(timeout_ms=200).get(partition, ()):
                    try:
                        yield msgspec.json.decode(message.value or b"", type=Alert)
                    except msgspec.DecodeError as error:
                        log.warning("offset %d is not an alert: %s", message.offset, error)
