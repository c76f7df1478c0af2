"""Creates, checks and trims the topics, with kafka-python. Every call blocks."""

import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource

from ringfence_schemas.errors import InputError
from ringfence_streams.settings import KafkaSettings
from ringfence_streams.topics import CHECKPOINT, Topics

CONNECT_MS = 5_000
REPLICAS = 3
LATEST = -1


@contextmanager
def connection_errors(settings: KafkaSettings) -> Iterator[None]:
    """Say what went wrong in the user's terms."""
    try:
        yield
    except errors.KafkaError as error:
        raise ConnectionError(
            f"cannot use Kafka at {settings.kafka} ({error}): "
            "check that it is up, and the TLS and SASL flags"
        ) from None


@contextmanager
def connect(settings: KafkaSettings) -> Iterator[KafkaAdminClient]:
    options = settings.client_options()
    with (
        connection_errors(settings),
        closing(KafkaAdminClient(bootstrap_timeout_ms=CONNECT_MS, **options)) as admin,
    ):
        yield admin


def create_topics(settings: KafkaSettings, names: Collection[str], partitions: int = 1) -> None:
    """Create those that are missing, before a broker can do so with its own defaults."""
    layouts = Topics(settings.kafka_prefix).layouts
    with connect(settings) as admin:
        missing = sorted(set(names) - set(admin.list_topics()))
        if not missing:
            return
        replicas = min(REPLICAS, len(admin.describe_cluster()["brokers"]))
        wanted = {}
        for name in missing:
            layout = layouts[name]
            configs = {"min.insync.replicas": max(1, replicas - 1), **layout.initial}
            wanted[name] = {
                "num_partitions": partitions if layout.partitioned else 1,
                "replication_factor": replicas,
                "configs": {k: str(v) for k, v in {**configs, **layout.required}.items()},
            }
        with suppress(errors.TopicAlreadyExistsError):
            admin.create_topics(wanted)
        admin.wait_for_topics(missing, 12 * CONNECT_MS)


def check_topics(settings: KafkaSettings) -> int:
    """Refuse topics that could lose or reorder state. Returns the table's partition count."""
    topics = Topics(settings.kafka_prefix)
    with connect(settings) as admin:
        described = admin.describe_topics(list(topics.layouts))
        resources = [ConfigResource("topic", name) for name in topics.layouts]
        configs = admin.describe_configs(resources, config_filter="all")["topic"]
    counts = {topic["name"]: len(topic["partitions"]) for topic in described}
    for name, layout in topics.layouts.items():
        count = counts[topics.sketches] if layout.partitioned else 1
        if counts[name] != count:
            raise InputError(f"topic {name} has {counts[name]} partitions, but needs {count}")
        for key, value in layout.required.items():
            if (found := configs[name][key]["value"]) != str(value):
                raise InputError(f"topic {name} has {key}={found}, but needs {key}={value}")
    return counts[topics.sketches]


def trim_topics(settings: KafkaSettings, replay_hours: float, has_history: bool) -> None:
    """Delete what lies behind each group's checkpoint, but keep the recent query events."""
    topics = Topics(settings.kafka_prefix)
    queries, records = TopicPartition(topics.queries, 0), TopicPartition(topics.records, 0)
    groups = topics.coordinator_group, topics.monitor_group, topics.history_group
    with connect(settings) as admin:

        def first_recent(partition: TopicPartition) -> int:
            since = max(0, int((time.time() - 3600 * replay_hours) * 1000))
            end = admin.list_partition_offsets({partition: LATEST})[partition].offset
            found = admin.list_partition_offsets({partition: since})[partition].offset
            return end if found < 0 else found

        done = {
            partition: committed.offset
            for group in groups
            for partition, committed in admin.list_group_offsets(group)[group].items()
            if committed.metadata == CHECKPOINT
        }
        if queries in done:
            done[queries] = min(done[queries], first_recent(queries))
        if not has_history and records not in done:
            done[records] = first_recent(records)
        if done:
            admin.delete_records(done)
