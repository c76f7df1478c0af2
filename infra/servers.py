"""Real Apache Kafka and ClickHouse servers on loopback, without Docker.

    python infra/servers.py [--kafka-port 9092] [--clickhouse-port 9000]

Kafka comes from Maven Central (needs `mvn` and Java 25) and ClickHouse from Debian's packages
(needs `apt-get`, but not root). Both are kept in the user's cache after the first run.
"""

import argparse
import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import trustme
from cryptography.hazmat.primitives import serialization

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ringfence"
START_SECONDS = 240
JAVA = ["java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]


@dataclass(frozen=True)
class Credentials:
    """What a server's TLS port asks for. The certificate serves both ends."""

    ca_file: Path
    cert_file: Path
    key_file: Path
    user: str = "ringfence"
    password: str = "loopback-only"


class Server:
    """A process that can be killed and started again on the same ports and files."""

    address: str  # HOST:PORT, in the clear and open to anyone on this machine
    secure_address: str  # HOST:PORT, with TLS and `credentials`

    def __init__(self, folder: Path, port: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port, self.secure_port = (
            folder.resolve(),
            port or free_port(),
            free_port(),
        )
        self.address = f"127.0.0.1:{self.port}"
        self.secure_address = f"127.0.0.1:{self.secure_port}"
        self.credentials = _issue_credentials(self.folder)
        self.log = self.folder / "server.log"
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Returns once the server answers. Does nothing if it is running."""
        if self.process and self.process.poll() is None:
            return
        with self.log.open("wb") as log:
            self.process = self._spawn(log.fileno())
        deadline = time.monotonic() + START_SECONDS
        while not self._ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"the server did not start:\n{self.log.read_text()[-4000:]}")
            time.sleep(0.1)

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def _spawn(self, log: int) -> subprocess.Popen[bytes]:
        raise NotImplementedError

    def _ready(self) -> bool:
        raise NotImplementedError


class Kafka(Server):
    """One KRaft node. Its secure port wants a client certificate and SASL (SCRAM or PLAIN)."""

    def __init__(self, folder: Path, port: int = 0, config: Mapping[str, object] = {}) -> None:
        super().__init__(folder, port)
        self._java = [*JAVA, "-cp", f"{_installed('kafka-4.4', _fetch_kafka)}/*"]
        self._config = self.folder / "server.properties"
        lines = (f"{name}={value}\n" for name, value in {**self._settings(), **config}.items())
        self._config.write_text("".join(lines))
        user = f"name={self.credentials.user},password={self.credentials.password}"
        tool = ["kafka.tools.StorageTool", "format", "--ignore-formatted", "-t", "ringfence"]
        _call([*self._java, *tool, "-c", self._config, "--add-scram", f"SCRAM-SHA-512=[{user}]"])

    def _settings(self) -> dict[str, object]:
        own, controller = self.credentials, f"127.0.0.1:{free_port()}"
        keystore = self.folder / "keystore.pem"
        keystore.write_text(own.key_file.read_text() + own.cert_file.read_text())
        listeners = f"PLAINTEXT://{self.address},SECURE://{self.secure_address}"
        modules = "org.apache.kafka.common.security"
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,"
            "SECURE:SASL_SSL",
            "listener.name.secure.ssl.client.auth": "required",
            "listener.name.secure.sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN",
            "listener.name.secure.scram-sha-512.sasl.jaas.config": f"{modules}.scram."
            "ScramLoginModule required;",
            "listener.name.secure.plain.sasl.jaas.config": f"{modules}.plain.PlainLoginModule "
            f'required user_{own.user}="{own.password}";',
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": own.ca_file,
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.session.timeout.ms": 5000,  # a killed node may rejoin only after this
            "broker.heartbeat.interval.ms": 500,
            "log.cleaner.dedupe.buffer.size": 16 << 20,
            "log.cleaner.backoff.ms": 2000,
            "log.retention.check.interval.ms": 5000,
            "num.network.threads": 1,
            "num.io.threads": 2,
        }

    def _spawn(self, log: int) -> subprocess.Popen[bytes]:
        command = [*self._java, "kafka.Kafka", str(self._config)]
        return subprocess.Popen(command, stdout=log, stderr=log)

    def _ready(self) -> bool:
        return b"Kafka Server started" in self.log.read_bytes()


class ClickHouse(Server):
    """Debian's server. `url` needs no password; `secure_url` holds one and wants `ca_file`."""

    def __init__(self, folder: Path, port: int = 0) -> None:
        super().__init__(folder, port)
        own = self.credentials
        self.url = f"clickhouse://{self.address}"
        self.secure_url = f"clickhouses://{own.user}:{own.password}@{self.secure_address}"
        self._root = _installed("clickhouse", _fetch_clickhouse)
        self._config = self.folder / "config.xml"
        user = "<profile>default</profile><quota>default</quota><networks><ip>::/0</ip></networks>"
        self._config.write_text(f"""<yandex>
  <logger><level>warning</level><console>1</console></logger>
  <listen_host>127.0.0.1</listen_host>
  <tcp_port>{self.port}</tcp_port>
  <tcp_port_secure>{self.secure_port}</tcp_port_secure>
  <openSSL><server>
    <certificateFile>{own.cert_file}</certificateFile>
    <privateKeyFile>{own.key_file}</privateKeyFile>
    <verificationMode>none</verificationMode>
  </server></openSSL>
  <path>{self.folder}/data/</path>
  <timezone>UTC</timezone>
  <mark_cache_size>67108864</mark_cache_size>
  <users>
    <default><password/>{user}</default>
    <{own.user}><password>{own.password}</password>{user}</{own.user}>
  </users>
  <profiles><default><background_pool_size>2</background_pool_size></default></profiles>
  <quotas><default/></quotas>
</yandex>
""")

    def _spawn(self, log: int) -> subprocess.Popen[bytes]:
        path = os.pathsep.join(map(str, self._root.glob("**/lib/*-linux-gnu")))
        command = [self._root / "usr/sbin/clickhouse-server", f"--config-file={self._config}"]
        environment = {**os.environ, "LD_LIBRARY_PATH": path}
        return subprocess.Popen(command, stdout=log, stderr=log, env=environment, cwd=self.folder)

    def _ready(self) -> bool:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
            return True
        return False


@contextmanager
def kafka(folder: Path, port: int = 0, config: Mapping[str, object] = {}) -> Iterator[Kafka]:
    server = Kafka(folder, port, config)
    try:
        server.start()
        yield server
    finally:
        server.kill()


@contextmanager
def clickhouse(folder: Path, port: int = 0) -> Iterator[ClickHouse]:
    server = ClickHouse(folder, port)
    try:
        server.start()
        yield server
    finally:
        server.kill()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _issue_credentials(folder: Path) -> Credentials:
    made = Credentials(folder / "ca.pem", folder / "cert.pem", folder / "key.pem")
    authority = trustme.CA()
    leaf = authority.issue_cert("127.0.0.1", "localhost")
    authority.cert_pem.write_to_path(made.ca_file)
    leaf.cert_chain_pems[0].write_to_path(made.cert_file)
    key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None)
    pkcs8 = serialization.PrivateFormat.PKCS8  # the only form that Java reads
    made.key_file.write_bytes(
        key.private_bytes(serialization.Encoding.PEM, pkcs8, serialization.NoEncryption())
    )
    return made


def _installed(name: str, fetch: Callable[[Path], None]) -> Path:
    CACHE.mkdir(parents=True, exist_ok=True)
    target, partial = CACHE / name, CACHE / f"{name}.partial"
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            print(f"installing {name} into {target}", file=sys.stderr)
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fetch(partial)
            partial.rename(target)
    return target


def _fetch_kafka(folder: Path) -> None:
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
    pom = Path(__file__).with_name("kafka-pom.xml").resolve()
    _call(["mvn", "-B", "-q", "-f", pom, goal, f"-DoutputDirectory={folder}"])


def _fetch_clickhouse(folder: Path) -> None:
    plan = _call(
        ["apt-get", "--simulate", "--no-install-recommends", "install", "clickhouse-server"]
    )
    missing = {line.split()[1] for line in plan.splitlines() if line.startswith("Inst ")}
    _call(["apt-get", "download", *missing | {"clickhouse-server", "clickhouse-common"}], folder)
    for package in folder.glob("*.deb"):
        _call(["dpkg", "--extract", package, folder])
        package.unlink()


def _call(command: Sequence[str | Path], folder: Path | None = None) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kafka-port", type=int, default=9092)
    parser.add_argument("--clickhouse-port", type=int, default=9000)
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(kafka(folder / "kafka", args.kafka_port))
        database = stack.enter_context(clickhouse(folder / "clickhouse", args.clickhouse_port))
        print(json.dumps({"kafka": broker.address, "clickhouse": database.url}), flush=True)
        print("running until interrupted; the data is then deleted", file=sys.stderr)
        signal.pause()


if __name__ == "__main__":
    main()
