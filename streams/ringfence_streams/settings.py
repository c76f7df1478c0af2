"""How to reach Kafka. Light to import: `serve` reads these flags even when it runs alone."""

import ssl
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from ringfence_schemas.errors import InputError


class KafkaSettings(msgspec.Struct, frozen=True, kw_only=True):
    kafka: Annotated[str, Meta(description="brokers, as HOST:PORT[,HOST:PORT]")] = ""
    kafka_prefix: Annotated[
        str,
        Meta(
            pattern=r"^[A-Za-z0-9._-]{1,200}$",
            description="start of every topic's and group's name, one for each deployment",
        ),
    ] = "ringfence"
    kafka_tls: Annotated[bool, Meta(description="connect with TLS")] = False
    kafka_ca_file: Annotated[
        str, Meta(description="PEM file of the brokers' authority; turns TLS on")
    ] = ""
    kafka_cert_file: Annotated[
        str, Meta(description="PEM file of a client certificate; turns TLS on")
    ] = ""
    kafka_key_file: Annotated[str, Meta(description="PEM file of that certificate's key")] = ""
    kafka_user: Annotated[str, Meta(description="SASL user; turns SASL on")] = ""
    kafka_password: Annotated[
        str, Meta(description="SASL password; prefer RINGFENCE_KAFKA_PASSWORD")
    ] = ""
    kafka_mechanism: Annotated[
        Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"],
        Meta(description="SASL mechanism: SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN"),
    ] = "SCRAM-SHA-512"

    def __post_init__(self) -> None:
        for broker in self.brokers:
            host, _, port = broker.rpartition(":")
            if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 65_536:
                raise ValueError(f"--kafka: expected HOST:PORT, not {broker!r}")
        if bool(self.kafka_user) != bool(self.kafka_password):
            raise ValueError("--kafka-user and --kafka-password go together")
        if self.kafka_key_file and not self.kafka_cert_file:
            raise ValueError("--kafka-key-file needs --kafka-cert-file")

    @property
    def brokers(self) -> list[str]:
        return [broker.strip() for broker in self.kafka.split(",")] if self.kafka else []

    def client_options(self) -> dict[str, Any]:
        """Connection arguments, which aiokafka and kafka-python spell alike."""
        if not self.kafka:
            raise InputError("name the brokers with --kafka HOST:PORT")
        options: dict[str, Any] = {"bootstrap_servers": self.brokers}
        protocol = "PLAINTEXT"
        if self.kafka_tls or self.kafka_ca_file or self.kafka_cert_file:
            protocol = "SSL"
            options["ssl_context"] = self._tls_context()
        if self.kafka_user:
            protocol = f"SASL_{protocol}"
            options["sasl_mechanism"] = self.kafka_mechanism
            options["sasl_plain_username"] = self.kafka_user
            options["sasl_plain_password"] = self.kafka_password
        return {**options, "security_protocol": protocol}

    def _tls_context(self) -> ssl.SSLContext:
        flag = "--kafka-ca-file"
        try:
            context = ssl.create_default_context(cafile=self.kafka_ca_file or None)
            if self.kafka_cert_file:
                flag = "--kafka-cert-file or --kafka-key-file"
                context.load_cert_chain(self.kafka_cert_file, self.kafka_key_file or None)
        except OSError as error:
            raise InputError(f"{flag}: not a readable PEM file: {error}") from None
        return context


class WorkerSettings(msgspec.Struct, frozen=True, kw_only=True):
    partitions: Annotated[
        int, Meta(ge=1, le=256, description="partitions of the sketch table, when it is created")
    ] = 4
    replay_hours: Annotated[
        float,
        Meta(ge=0, le=1e6, description="hours to keep query events that are no longer needed"),
    ] = 24
    checkpoint_seconds: Annotated[
        float, Meta(ge=0.1, le=3600, description="least time between checkpoints")
    ] = 30
    failover_seconds: Annotated[
        float, Meta(ge=1, le=30, description="silence after which another worker takes over")
    ] = 10
    stall_seconds: Annotated[
        float, Meta(ge=1, le=86_400, description="time without progress that fails /healthz")
    ] = 120
