"""The admin port: health and metrics for anyone who can reach it, the rest for the token."""

import hmac
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Annotated, Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Meta
from prometheus_client import CONTENT_TYPE_LATEST

from ringfence_schemas.errors import InputError
from ringfence_schemas.events import Command
from ringfence_services.console.routes import add_console
from ringfence_services.sidecar.replica import Replica

Sql = Callable[[str, Mapping[str, Any]], Awaitable[tuple[list[str], list[Any]]]]

MOST_ACCOUNTS = 100_000
MOST_BODY_BYTES = 16 * 2**20
COMMAND_SECONDS = 10

Note = Annotated[str, Meta(max_length=1_000)]


class _CommandBody(msgspec.Struct, forbid_unknown_fields=True):
    action: str
    accounts: Annotated[
        list[Annotated[str, Meta(min_length=1, max_length=1_000)]],
        Meta(min_length=1, max_length=MOST_ACCOUNTS),
    ]
    model: str = ""
    amount: Annotated[float, Meta(ge=0, le=1e15)] = 0.0
    operator: Note = ""
    reason: Note = ""


class _SqlBody(msgspec.Struct, forbid_unknown_fields=True):
    query: str
    params: dict[str, Any] = {}


class Admin:
    def __init__(self, replica: Replica, token: str, sql: Sql) -> None:
        self._replica, self._token, self._sql = replica, token, sql
        self.ready = False

    def check_token(self, text: str) -> bool:
        return hmac.compare_digest(text.encode(errors="replace"), self._token.encode())

    async def sql(
        self, query: str, params: Mapping[str, Any] | None = None
    ) -> tuple[list[str], list[Any]]:
        if not self._replica.uplink.stalled:  # so that it sees this replica's latest requests
            await self._replica.uplink.settle(1)
        return await self._sql(query, params or {})

    async def command(self, action: str, accounts: Sequence[str], **details: Any) -> dict[str, Any]:
        """Record an operator's action. Unless it is `in_force` yet, it waits in the spool."""
        replica, uplink = self._replica, self._replica.uplink
        try:
            body = msgspec.convert(
                {"action": action, "accounts": accounts, **details}, _CommandBody
            )
            fields = {**msgspec.to_builtins(body), "ts": uplink.now(), "id": replica.request_id()}
            command = msgspec.convert(fields, Command)
        except msgspec.ValidationError as error:
            raise InputError(str(error)) from None
        if command.model and command.model not in replica.models:
            raise InputError(f"this sidecar serves no model named {command.model}")
        if action == "link" and len(set(accounts)) < 2:
            raise InputError("link needs at least two accounts")
        if action == "grant" and not command.amount:
            raise InputError("grant needs an amount above 0")
        await uplink.store(command)
        return {"id": command.id, "in_force": await uplink.settle(COMMAND_SECONDS)}

    def status(self) -> dict[str, Any]:
        replica, uplink = self._replica, self._replica.uplink
        return {
            "replica": uplink.mirror.origin,
            "shadow": replica.shadow,
            "ledger_lag_seconds": uplink.lag,
            "spool_bytes": uplink.journal.size,
            "models": {
                name: {
                    "profile": model.profile.id,
                    "guarantee": model.mechanism.describe(),
                    "policy": msgspec.to_builtins(model.terms.policy),
                    "pools": replica.metrics.pool_shares(name),
                }
                for name, model in replica.protected.items()
            },
        }

    @asynccontextmanager
    async def serve(self, host: str, port: int) -> AsyncIterator[str]:
        """Yields the bound URL."""
        app = web.Application(middlewares=[self._guard_api], client_max_size=MOST_BODY_BYTES)
        app.add_routes(
            [
                web.get("/healthz", self._healthz),
                web.get("/readyz", self._readyz),
                web.get("/metrics", self._metrics),
                web.get("/api/status", self._status),
                web.post("/api/commands", self._command),
                web.post("/api/sql", self._query),
            ]
        )
        add_console(app, self)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
            yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()

    @web.middleware
    async def _guard_api(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not request.path.startswith("/api/"):
            return await handler(request)
        if not self.check_token(request.headers.get("Authorization", "").removeprefix("Bearer ")):
            return _json({"error": "the admin token is missing or wrong"}, 401)
        try:
            return await handler(request)
        except (InputError, msgspec.DecodeError, UnicodeError) as error:
            return _json({"error": str(error)}, 400)
        except OSError as error:
            return _json({"error": str(error)}, 503)

    async def _healthz(self, _: web.Request) -> web.Response:
        return _json({"status": "alive"})

    async def _readyz(self, _: web.Request) -> web.Response:
        return _json({"ready": self.ready}, 200 if self.ready else 503)

    async def _metrics(self, _: web.Request) -> web.Response:
        body = self._replica.metrics.render()
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _status(self, _: web.Request) -> web.Response:
        return _json(self.status())

    async def _command(self, request: web.Request) -> web.Response:
        body = msgspec.json.decode(await request.read(), type=_CommandBody)
        return _json(await self.command(**msgspec.structs.asdict(body)))

    async def _query(self, request: web.Request) -> web.Response:
        body = msgspec.json.decode(await request.read(), type=_SqlBody)
        columns, rows = await self.sql(body.query, body.params)
        return _json({"columns": columns, "rows": rows})


def _json(body: Any, status: int = 200) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(body), status=status, content_type="application/json"
    )
