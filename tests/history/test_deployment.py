"""What can be checked of the container files without an engine or a cluster."""

import importlib
import re
from pathlib import Path

import kubernetes_validate
import pytest
import requests
import yaml

from ringfence_services.cli.main import COMMANDS
from ringfence_services.cli.options import Parser, parse
from ringfence_services.worker.health import Health
from ringfence_services.worker.scribe import Scribe

ROOT = Path(__file__).parents[2]
K8S = ROOT / "infra" / "k8s"
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
MANIFESTS = [
    manifest
    for name in yaml.safe_load((K8S / "kustomization.yaml").read_text())["resources"]
    for manifest in yaml.safe_load_all((K8S / name).read_text())
]


def of_kind(kind):
    return [manifest["spec"] for manifest in MANIFESTS if manifest["kind"] == kind]


def parsed(argv, environment):
    """Raises if the command refuses a flag or a key of its file, or ignores a variable."""
    name, parser = argv[0], Parser()
    importlib.import_module(f"ringfence_services.cli.{COMMANDS[name][0]}").add_arguments(parser)
    args = parse(parser, name, argv[1:], {k: str(v) for k, v in environment.items()}, COMMANDS)
    assert {variable.removeprefix("RINGFENCE_").lower() for variable in environment} <= {
        *vars(args)
    }
    assert args.kafka and args.clickhouse and args.clickhouse_password
    assert (args.admin_host, args.admin_port) == ("0.0.0.0", "8001")
    return args


def test_compose_passes_real_flags_and_hides_the_model():
    services = COMPOSE["services"]
    parsed(services["worker"]["command"], services["worker"]["environment"])
    args = parsed(services["sidecar"]["command"], services["sidecar"]["environment"])
    assert args.trusted_proxy == [COMPOSE["networks"]["edge"]["ipam"]["config"][0]["subnet"]]
    assert services["model"]["networks"] == ["model"] and COMPOSE["networks"]["model"]["internal"]
    assert {name for name in services if "model" in services[name]["networks"]} == {
        "model",
        "sidecar",
    }
    published = [(name, port) for name in services for port in services[name].get("ports", ())]
    assert published == [("sidecar", f"127.0.0.1:{port}:{port}") for port in (8000, 8001)]


@pytest.mark.parametrize("kind", ["StatefulSet", "Deployment"])
def test_pods_pass_real_flags(kind):
    (pod,) = [spec["template"]["spec"] for spec in of_kind(kind)]
    (container,) = pod["containers"]
    environment = {
        variable["name"]: variable.get("value", "secret") for variable in container["env"]
    }
    environment["RINGFENCE_CONFIG"] = environment["RINGFENCE_CONFIG"].replace("/config", str(K8S))
    parsed(container["args"], environment)
    assert pod["enableServiceLinks"] is False


def test_manifests_fit_the_schemas_and_hide_the_model():
    for manifest in MANIFESTS:
        kubernetes_validate.validate(manifest, "1.33", strict=True)
    (model,) = of_kind("StatefulSet")[0]["template"]["spec"]["initContainers"]
    assert {"name": "MLSERVER_HOST", "value": "127.0.0.1"} in model["env"]
    (policy,) = of_kind("NetworkPolicy")
    assert [rule["ports"] for rule in policy["ingress"]] == [[{"port": 8000}], [{"port": 8001}]]
    assert all(rule["from"] for rule in policy["ingress"])


def test_the_dockerfile_copies_files_that_exist():
    sources = re.findall(r"^COPY (?!--from)(\S+)", (ROOT / "infra/Dockerfile").read_text(), re.M)
    assert sources and [source for source in sources if not (ROOT / source).exists()] == []


def test_alert_rules_read_metrics_that_are_exported(site):
    site.start()
    exported = requests.get(f"{site.sidecar.admin_url}/metrics").text
    names = set(re.findall(r"^\w+", exported, re.M))
    for family in Health(Scribe(None)).collect():
        names.add(family.name + "_total" * (family.type == "counter"))
    groups = yaml.safe_load((ROOT / "infra/prometheus/rules.yml").read_text())["groups"]
    expressions = " ".join(rule["expr"] for group in groups for rule in group["rules"])
    assert set(re.findall(r"ringfence_\w+", expressions)) - names == set()
    assert all(label in exported for label in re.findall(r'outcome="\w+"', expressions))
