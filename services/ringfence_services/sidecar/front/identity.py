"""Works out who is calling, believing only what a trusted proxy says."""

import ipaddress
import socket
from collections.abc import Mapping
from functools import lru_cache

from multidict import MultiMapping

from ringfence.caller import Caller
from ringfence.keys import Key
from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.front.settings import FrontSettings

LOOPBACK = ("127.0.0.0/8", "::1")
MAX_ID_LENGTH = 256
MAX_SIGNAL_LENGTH = 256


class Identity:
    def __init__(self, settings: FrontSettings, plans: Mapping[str, float], key: Key) -> None:
        self._settings, self._plans, self._key = settings, plans, key
        # Without a gateway, whatever is on loopback may be passing clients' own headers along.
        trusted = settings.trusted_proxy or (() if settings.api_key_header else LOOPBACK)
        try:
            self._proxies = list(map(_as_ipv6, trusted))
        except ValueError as error:
            raise InputError(f"--trusted-proxy: {error}") from None
        self._trusts = lru_cache(maxsize=1024)(self._is_proxy)

    def caller(self, peer: str, headers: MultiMapping[str]) -> Caller:
        settings = self._settings
        client = headers.get(settings.client_header, "")[:MAX_SIGNAL_LENGTH]
        if not self._trusts(peer):
            signals = self._key.signals(peer, client)
            return Caller(self._unnamed(peer, headers, signals[0]), signals=signals)
        payment = headers.get(settings.payment_header, "")[:MAX_SIGNAL_LENGTH]
        signals = self._key.signals(self._forwarded_address(headers), client, payment)
        return Caller(
            _one(headers, settings.account_header) or self._unnamed(peer, headers, signals[0]),
            _one(headers, settings.org_header),
            self._plan(headers) if self._plans else 0.0,
            signals,
        )

    def _unnamed(self, peer: str, headers: MultiMapping[str], network: int) -> str:
        settings = self._settings
        given = _one(headers, settings.api_key_header, limit=8192)
        # An upstream takes `Bearer k` and `bearer  k` for one key, so they are one account.
        if words := given.split():
            return "key-" + self._key.derive(f"api-key:{words[-1]}").hex()[:24]
        if settings.anonymous:
            return f"anonymous-{network:x}"
        header = settings.api_key_header or settings.account_header
        if header in headers and not settings.api_key_header and not self._trusts(peer):
            raise InputError(f"{peer} may not set {header}: it is not a --trusted-proxy")
        raise InputError(f"the request has no {header} header")

    def _plan(self, headers: MultiMapping[str]) -> float:
        name = _one(headers, self._settings.plan_header)
        if name and name not in self._plans:
            raise InputError(f"{self._settings.plan_header} names an unknown plan: {name}")
        return self._plans.get(name, 0.0)

    def _forwarded_address(self, headers: MultiMapping[str]) -> str:
        """The last hop that is not ours. A client can write anything to its left."""
        for line in reversed(headers.getall(self._settings.address_header, ())):
            for hop in reversed(line.split(",")):
                address = without_port(hop.strip()[:MAX_SIGNAL_LENGTH])
                if not self._is_proxy(address):
                    return address
        return ""

    def _is_proxy(self, text: str) -> bool:
        """It runs on every new address, where `ipaddress` would be several times slower."""
        try:
            packed = socket.inet_pton(socket.AF_INET6, text if ":" in text else f"::ffff:{text}")
        except OSError, ValueError:
            return False
        address = int.from_bytes(packed)
        return any(address & mask == first for first, mask in self._proxies)


def _as_ipv6(text: str) -> tuple[int, int]:
    """A network's first address and its mask."""
    network = ipaddress.ip_network(text.strip(), strict=False)
    mapped = 0xFFFF << 32 if network.version == 4 else 0
    return mapped | int(network.network_address), ~int(network.hostmask)


def without_port(address: str) -> str:
    if address.startswith("["):
        return address[1:].partition("]")[0]
    return address.partition(":")[0] if address.count(":") == 1 else address


def _one(headers: MultiMapping[str], name: str, limit: int = MAX_ID_LENGTH) -> str:
    """A second copy means that the gateway added its value to the client's, so neither counts."""
    values = headers.getall(name, None) if name else None
    if not values:
        return ""
    if len(values) > 1:
        raise InputError(f"the request has more than one {name} header")
    value = values[0].strip(" \t")
    if len(value) > limit:
        raise InputError(f"{name} is longer than {limit} characters")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InputError(f"{name} is not UTF-8") from None
    return value
