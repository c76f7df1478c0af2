"""The console's pages on the admin port, and the checks in front of them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol

from aiohttp import web

from ringfence_schemas.errors import InputError
from ringfence_schemas.policy import DAY
from ringfence_services.console.charts import COLOURS
from ringfence_services.console.pages import CONTENT_POLICY, render
from ringfence_services.console.records import Records
from ringfence_services.console.sessions import LIFETIME, Session, Sessions
from ringfence_services.console.views import knowledge_chart

DRAWN_COALITIONS = 4
ACTIONS = {
    "link": "put them under one budget",
    "unlink": "take them out of their coalition for good",
    "exempt": "free them from their budgets",
    "unexempt": "hold them to budgets again",
    "grant": "add to their plans for this period",
    "erase": "remove their data",
}
_HEADERS = {
    "Content-Security-Policy": CONTENT_POLICY + "; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

Page = Callable[[web.Request, Session], Awaitable[web.Response]]


class Admin(Protocol):
    def check_token(self, text: str) -> bool: ...

    def status(self) -> dict[str, Any]: ...

    async def sql(
        self, query: str, params: Mapping[str, Any]
    ) -> tuple[Sequence[str], Sequence[Sequence[Any]]]: ...

    async def command(
        self,
        action: Any,
        accounts: Sequence[str],
        *,
        model: str,
        amount: float,
        operator: str,
        reason: str,
    ) -> object: ...


def add_console(app: web.Application, admin: Admin) -> None:
    console = _Console(admin)

    async def enter(_: web.Request) -> web.Response:
        return _redirect("console/")

    # Links are relative, so that a proxy can mount the console anywhere.
    app.add_routes(
        [
            web.get("/", enter),
            web.get("/console", enter),
            web.get("/console/", console.guard(console.overview)),
            web.get("/console/coalition", console.guard(console.coalition)),
            web.get("/console/account", console.guard(console.account)),
            web.get("/console/actions", console.guard(console.actions)),
            web.post("/console/actions", console.guard(console.act)),
            web.post("/console/login", console.login),
            web.post("/console/logout", console.guard(console.logout)),
        ]
    )


class _Console:
    def __init__(self, admin: Admin) -> None:
        self._admin = admin
        self._records = Records(admin.sql)
        self._sessions = Sessions()

    def guard(self, page: Page) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def guarded(request: web.Request) -> web.Response:
            session = self._sessions.find(request.cookies.get(_cookie(request), ""))
            if session is None and request.method != "POST":
                scheme, _, token = request.headers.get("Authorization", "").partition(" ")
                if scheme.lower() == "bearer" and self._admin.check_token(token):
                    session = Session("", "", "", 0)
            if session is None:
                return await _page("login.html", None, 401, failed=False)
            if request.method == "POST" and (
                _is_foreign(request) or not session.sent((await _form(request)).get("csrf", ""))
            ):
                return await _message(session, 403, "This form is not from this session.")
            try:
                return await page(request, session)
            except (ConnectionError, TimeoutError, InputError) as error:
                return await _message(session, 503, f"The history cannot be read: {error}")

        return guarded

    async def login(self, request: web.Request) -> web.Response:
        form = await _form(request)
        if _is_foreign(request) or not self._admin.check_token(form.get("token", "").strip()):
            return await _page("login.html", None, 401, failed=True)
        session = self._sessions.open(form.get("operator", "").strip()[:100] or "console")
        response = _redirect("./")
        response.set_cookie(
            _cookie(request),
            session.id,
            max_age=LIFETIME,
            httponly=True,
            samesite="Strict",
            secure=request.secure or request.headers.get("X-Forwarded-Proto") == "https",
        )
        return response

    async def logout(self, request: web.Request, session: Session) -> web.Response:
        self._sessions.close(session)
        response = _redirect("./")
        response.del_cookie(_cookie(request))
        return response

    async def overview(self, _: web.Request, session: Session) -> web.Response:
        records = self._records
        summaries = await records.summaries()
        curves = await records.curves("service", [""])
        if summaries:
            curves |= await records.curves("coalition", [s.id for s in summaries[:COLOURS]])
        return await _page(
            "overview.html",
            session,
            service=self._admin.status(),
            traffic=await records.traffic(time.time() - DAY),
            totals=await records.totals(),
            summaries=summaries,
            groups=await records.details(summaries[:DRAWN_COALITIONS]),
            curves=curves,
            alerts=await records.alerts(),
            log=await records.actions(most=5),
        )

    async def coalition(self, request: web.Request, session: Session) -> web.Response:
        name = request.query.get("id", "")
        if not name:
            return _redirect("./")
        groups = await self._records.details(await self._records.summaries(name))
        return await _page(
            "coalition.html",
            session,
            200 if groups else 404,
            name=name,
            groups=groups,
            curves=await self._records.curves("coalition", [name]),
            alerts=await self._records.alerts(name),
        )

    async def account(self, request: web.Request, session: Session) -> web.Response:
        name = request.query.get("id", "").strip(" ")
        if not name:
            return _redirect("./")
        usage, decisions = await self._records.usage(name), await self._records.decisions(name)
        return await _page(
            "account.html",
            session,
            200 if usage or decisions else 404,
            name=name,
            usage=usage,
            decisions=decisions,
            curves=await self._records.curves("account", [name]),
            log=await self._records.actions(name),
        )

    async def actions(self, request: web.Request, session: Session) -> web.Response:
        form = {"accounts": request.query.get("id", "")}
        return await self._actions_page(session, form, done=request.query.get("done", ""))

    async def act(self, request: web.Request, session: Session) -> web.Response:
        form = await _form(request)
        try:
            action, accounts, amount = _read_action(form)
            await self._admin.command(
                action,
                accounts,
                model=form.get("model", "") if action == "grant" else "",
                amount=amount,
                operator=session.operator,
                reason=form.get("reason", ""),
            )
        except (InputError, OSError) as error:
            return await self._actions_page(session, form, error=str(error))
        return _redirect(f"actions?done={action}")

    async def _actions_page(
        self, session: Session, form: Mapping[str, str], done: str = "", error: str = ""
    ) -> web.Response:
        try:
            log = await self._records.actions()
        except ConnectionError:  # an operator can still act
            log = None
        return await _page(
            "actions.html",
            session,
            400 if error else 200,
            actions=ACTIONS,
            models=list(self._admin.status()["models"]),
            form=form,
            done=done if done in ACTIONS else "",
            error=error,
            log=log,
        )


def _read_action(form: Mapping[str, str]) -> tuple[str, list[str], float]:
    action = form.get("action", "")
    lines = (line.strip(" \t\r") for line in form.get("accounts", "").split("\n"))
    accounts = list(dict.fromkeys(filter(None, lines)))
    if action not in ACTIONS:
        raise InputError("choose an action")
    if action == "erase" and "confirm" not in form:
        raise InputError("erasing cannot be undone; tick the box to confirm it")
    try:
        return action, accounts, float(form.get("amount", "")) if action == "grant" else 0.0
    except ValueError:
        raise InputError("the amount must be a number") from None


async def _form(request: web.Request) -> dict[str, str]:
    if request.content_type != "application/x-www-form-urlencoded":
        return {}
    try:
        return {name: str(value) for name, value in (await request.post()).items()}
    except (ValueError, LookupError):  # not text in the charset that it names
        return {}


def _is_foreign(request: web.Request) -> bool:
    """SameSite cookies do not tell one port of a host from another; this header does."""
    return request.headers.get("Sec-Fetch-Site", "same-origin") not in ("same-origin", "none")


def _cookie(request: web.Request) -> str:
    """Named for the port, so that two consoles on one host keep their own sessions."""
    port = request.host.rpartition(":")[2]
    return f"ringfence-{port}" if port.isascii() and port.isdigit() else "ringfence"


def _redirect(location: str) -> web.Response:
    return web.Response(status=303, headers={**_HEADERS, "Location": location})


async def _message(session: Session, status: int, text: str) -> web.Response:
    return await _page("message.html", session, status, text=text)


async def _page(
    template: str, session: Session | None, status: int = 200, **values: Any
) -> web.Response:
    """Drawing is left to a thread, because this event loop also answers predictions."""

    def draw() -> bytes:
        from ringfence_services.console.graph import account_graph  # networkx is slow to import

        html = render(
            template, session=session, graph=account_graph, chart=knowledge_chart, **values
        )
        return html.encode(errors="replace")

    body = await asyncio.to_thread(draw)
    return web.Response(
        body=body, status=status, headers=_HEADERS, content_type="text/html", charset="utf-8"
    )
