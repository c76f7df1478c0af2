import shutil

import pytest
import requests
from multidict import CIMultiDict

from ringfence.caller import Caller
from ringfence.keys import Key
from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.front.identity import Identity
from ringfence_services.sidecar.front.settings import FrontSettings
from tests.front.callers import infer_body, post, recorded, rows
from tests.front.conftest import GATEWAY
from tests.support.servers import free_ports, running

KEY = Key(b"0123456789abcdef")
HERE, OUTSIDE = "127.0.0.1", "203.0.113.9"
CLAIMS = {"X-Account-Id": "ann", "X-Plan": "gold", "X-Org-Id": "acme", "X-Forwarded-For": "8.8.8.8"}


def caller(peer, headers, **settings):
    identity = Identity(FrontSettings(**settings), {"gold": 5e4}, KEY)
    return identity.caller(peer, CIMultiDict(headers))


@pytest.mark.parametrize("peer", [HERE, "::1", "::ffff:127.0.0.1"])
def test_loopback_is_believed(peer):
    assert caller(peer, CLAIMS, org_header="X-Org-Id") == Caller(
        "ann", "acme", 5e4, KEY.signals("8.8.8.8", "")
    )


def test_an_organisation_counts_only_once_its_header_is_named():
    assert caller(HERE, CLAIMS).org == ""


def test_only_a_trusted_proxy_is_believed():
    assert caller("10.1.2.3", CLAIMS, trusted_proxy=("10.0.0.0/8",)).account == "ann"
    for peer in (OUTSIDE, HERE):
        with pytest.raises(InputError, match="trusted-proxy"):
            caller(peer, CLAIMS, trusted_proxy=("10.0.0.0/8",))
    stranger = caller(OUTSIDE, CLAIMS, anonymous=True, org_header="X-Org-Id")
    assert stranger[1:] == ("", 0, KEY.signals(OUTSIDE, ""))
    assert stranger.account == caller(OUTSIDE, {}, anonymous=True).account != "ann"
    assert stranger.account != caller("198.51.100.1", {}, anonymous=True).account


@pytest.mark.parametrize(
    ("hops", "address"),
    [
        ("1.1.1.1, 2.2.2.2", "2.2.2.2"),
        ("1.1.1.1, 2.2.2.2:5050, 127.0.0.9", "2.2.2.2"),
        ("[2001:db8::1]:443", "2001:db8::2"),
        ("127.0.0.1", ""),
    ],
)
def test_the_address_is_the_last_hop_that_is_not_a_proxy(hops, address):
    assert caller(HERE, CLAIMS | {"X-Forwarded-For": hops}).signals == KEY.signals(address, "")


def test_an_api_key_becomes_a_keyed_hash_and_outranks_the_clients_claims():
    def with_key(value):
        return caller(HERE, CLAIMS | {"Authorization": value}, api_key_header="Authorization")

    first = with_key("Bearer sk-secret")
    assert first.account == with_key("bearer  sk-secret").account != with_key("Bearer b").account
    assert "secret" not in first.account
    assert (first.account[:4], first.plan) == ("key-", 0)
    with pytest.raises(InputError, match="no Authorization header"):
        with_key(" ")


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        ({}, "no X-Account-Id"),
        ({"X-Account-Id": " "}, "no X-Account-Id"),
        ({"X-Account-Id": "a" * 257}, "longer than"),
        ({"X-Account-Id": "\udce9"}, "UTF-8"),
        ([("X-Account-Id", "a"), ("x-account-id", "b")], "more than one"),
        (CLAIMS | {"X-Plan": "1e9"}, "unknown plan"),
    ],
)
def test_a_doubtful_identity_is_refused(headers, cause):
    with pytest.raises(InputError, match=cause):
        caller(HERE, headers)


def test_a_bad_network_is_a_usage_error():
    with pytest.raises(InputError, match="--trusted-proxy"):
        caller(HERE, CLAIMS, trusted_proxy=("gateway",))


@pytest.mark.parametrize("name", ["007", "<b>'; DROP TABLE x;--", "=1+1", "../../etc", "Zoë"])
def test_an_account_id_stays_text(sidecar, infer_url, name):
    response = post(infer_url, infer_body(), {"X-Account-Id": name.encode()})
    assert recorded(sidecar, response, "account") == [name]


def test_the_nginx_example_sets_the_identity_and_strips_the_clients(tmp_path, sidecar, seen):
    (port,) = free_ports(1)
    config = (GATEWAY / "nginx.conf").read_text().replace(":8080", f":{port}")
    config = config.replace("127.0.0.1:8000", sidecar.url.removeprefix("http://"))
    (tmp_path / "nginx.conf").write_text(config)
    nginx = shutil.which("nginx") or "/usr/sbin/nginx"
    command = [nginx, "-p", tmp_path, "-e", "stderr", "-c", tmp_path / "nginx.conf"]
    url = f"http://127.0.0.1:{port}"
    forged = CLAIMS | {"X-Plan": "business", "X_Account_Id": "ann"}

    def identity(key):
        large = infer_body(rows(1500))  # more than nginx holds in memory
        response = post(f"{url}/v2/models/plain/infer", large, forged | {"X-Api-Key": key})
        return recorded(sidecar, response, "account", "org", "plan", "network")

    with running(command, tmp_path, [url]):
        assert requests.get(url, headers=forged).status_code == 401
        assert identity("example-key-1") == ["trial-1", "", 0, 0]
        assert identity("example-key-2") == ["acme-1", "acme", 1_000_000, 0]
    assert "example-key" not in repr(seen)
