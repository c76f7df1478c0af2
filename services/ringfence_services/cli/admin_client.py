"""Calls a running sidecar's admin API."""

import argparse
import http.client
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from ringfence_schemas.errors import InputError

TIMEOUT_SECONDS = 150  # longer than the history lets a query run
_CONNECTIONS = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}


class NotRunning(InputError):
    """No sidecar listens, so nothing was sent."""


def add_admin_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("sidecar")
    group.add_argument(
        "--data-dir",
        type=Path,
        default=Path("ringfence-data"),
        metavar="DIR",
        help="its data, which includes its address and token (default: ./ringfence-data)",
    )
    group.add_argument("--admin-url", metavar="URL", help="its admin port, if it runs elsewhere")
    group.add_argument("--token", help="its admin token; best set as RINGFENCE_TOKEN")


def _saved(path: Path) -> str:
    return path.read_text(encoding="utf-8").strip() if path.exists() else ""


def _address(args: argparse.Namespace) -> str:
    url = args.admin_url or _saved(args.data_dir / "admin-url")
    if not url:
        raise NotRunning(f"no sidecar runs from {args.data_dir}: give --data-dir or --admin-url")
    return url


def _connect(url: str) -> http.client.HTTPConnection:
    """Never through a proxy or a redirect: the token goes to this address alone."""
    try:
        parts = urlsplit(url)
        connection = _CONNECTIONS[parts.scheme](parts.netloc, timeout=TIMEOUT_SECONDS)
        connection.connect()
    except KeyError, ValueError, OverflowError, http.client.InvalidURL:
        raise InputError(f"--admin-url: expected http://HOST:PORT, not {url!r}") from None
    except OSError as error:
        raise NotRunning(f"no sidecar answers at {url}: {error.strerror or error}") from None
    return connection


def is_running(args: argparse.Namespace) -> bool:
    try:
        _connect(_address(args)).close()
    except NotRunning:
        return False
    return True


def post(args: argparse.Namespace, route: str, body: dict[str, Any]) -> Any:
    """The JSON that the sidecar answers. Anything else raises `InputError` with its reason."""
    url = _address(args)
    token = (args.token or _saved(args.data_dir / "admin-token")).strip()
    if not token.isprintable():
        raise InputError("the admin token must be one line of text")
    headers = {"Authorization": f"Bearer {token}".encode(), "Content-Type": b"application/json"}
    try:
        payload = msgspec.json.encode(body)
    except UnicodeEncodeError:
        raise InputError("an argument is not valid UTF-8") from None
    with closing(_connect(url)) as connection:
        try:
            connection.request("POST", urlsplit(url).path.rstrip("/") + route, payload, headers)
            response = connection.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise InputError(f"{url} broke off, and may or may not have acted: {error}") from None
    if response.status in (401, 403):
        raise InputError(f"{url} refused the admin token: give --token or RINGFENCE_TOKEN")
    try:
        answer = msgspec.json.decode(content, type=dict[str, Any])
    except msgspec.DecodeError:
        answer = {}
    if not answer or response.status == 404:
        raise InputError(f"{url} answered {response.status}: is it a sidecar's admin port?")
    if response.status >= 300:
        raise InputError(str(answer.get("error") or f"{url} answered {response.status}"))
    return answer
