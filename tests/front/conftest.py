"""One real sidecar in front of the marked upstream, with a model for each kind of output."""

from pathlib import Path

import numpy as np
import pytest

from ringfence.profile import Profile
from ringfence_services.launch import launch_sidecar
from tests.front.callers import rows, texts
from tests.front.marked import marked_upstream
from tests.support.servers import free_ports

GATEWAY = Path(__file__).parents[2] / "infra" / "gateway"

MODELS = """
[models.plain]
[models.small]
plan = 20
depth = 1
service-pool = 1e6
[models.frame]
reference = "{folder}/table.profile"
[models.label]
output = "label=label:3"
[models.kinds]
output = [
    "label=label:cat|dog|eel",
    "scores=probabilities",
    "logits=logits",
    "price=value:0..100",
    "vector=embedding",
    "ticket=passthrough",
]
[models.text]
reference = "{folder}/text.profile"
[models."org/embedder"]
reference = "{folder}/text.profile"
output = "embedding=embedding"
[models.writer]
reference = "{folder}/text.profile"
plan = 20
depth = 1
service-pool = 1e6
off-support-pool = 1e6
"""


@pytest.fixture(scope="session")
def profiles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profiles")
    table = {"age": rows(600)[:, 0], "town": np.array(["Oslo", "Bern", "Rome"] * 200, object)}
    references = {"numbers": rows(600), "text": np.array(texts(600), object), "table": table}
    for name, inputs in references.items():
        (folder / f"{name}.profile").write_bytes(Profile.fit(inputs).to_bytes())
    return folder


@pytest.fixture(scope="session")
def upstream():
    with marked_upstream() as marked:
        yield marked


@pytest.fixture(scope="session")
def grpc_ports():
    return dict(zip(("enforce", "shadow"), free_ports(2), strict=True))


@pytest.fixture(scope="session")
def sidecar(tmp_path_factory, profiles, upstream, grpc_ports):
    folder = tmp_path_factory.mktemp("front")
    config = (GATEWAY / "ringfence.toml").read_text() + MODELS.format(folder=profiles)
    (folder / "config.toml").write_text(config)
    flags = ["--config", folder / "config.toml", "--grpc-port", grpc_ports["enforce"]]
    flags += ["--upstream", upstream.url, "--reference", profiles / "numbers.profile"]
    with launch_sidecar(folder / "data", *flags) as running:
        yield running
        assert "Traceback" not in running.log


@pytest.fixture
def infer_url(sidecar):
    return f"{sidecar.url}/v2/models/plain/infer"


@pytest.fixture
def seen(upstream):
    """The requests that reach the upstream during a test."""
    upstream.seen.clear()
    return upstream.seen
