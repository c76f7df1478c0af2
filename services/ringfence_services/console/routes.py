"""The console's pages on the admin port."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from aiohttp import web

from ringfence_schemas.errors import InputError
from ringfence_schemas.policy import DAY
from ringfence_services.console.access import Access
from ringfence_services.console.charts import COLOURS
from ringfence_services.console.exchange import read_form, redirect, respond
from ringfence_services.console.records import Records
from ringfence_services.console.sessions import Session

DRAWN_COALITIONS = 4
ACTIONS = {
    "link": "put them under one budget",
    "unlink": "take them out of their coalition for good",
    "exempt": "free them from their budgets",
    "unexempt": "hold them to budgets again",
    "grant": "add to their plans for this period",
    "erase": "remove their data",
}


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
    console, access = _Console(admin), Access(admin.check_token)

    async def enter(_: web.Request) -> web.Response:
        return redirect("console/")

    # Links are relative, so that a proxy can mount the console anywhere.
    app.add_routes(
        [
            web.get("/", enter),
            web.get("/console", enter),
            web.get("/console/", access.guard(console.overview)),
            web.get("/console/coalition", access.guard(console.coalition)),
            web.get("/console/account", access.guard(console.account)),
            web.get("/console/actions", access.guard(console.actions)),
            web.post("/console/actions", access.guard(console.act)),
            web.post("/console/login", access.login),
            web.post("/console/logout", access.guard(access.logout)),
        ]
    )


class _Console:
    def __init__(self, admin: Admin) -> None:
        self._admin = admin
        self._records = Records(admin.sql)

    async def overview(self, _: web.Request, session: Session) -> web.Response:
        records = self._records
        summaries = await records.summaries()
        curves = await records.curves("service", [""])
        if summaries:
            curves |= await records.curves("coalition", [s.id for s in summaries[:COLOURS]])
        return await respond(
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
            return redirect("./")
        groups = await self._records.details(await self._records.summaries(name))
        return await respond(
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
            return redirect("./")
        usage, decisions = await self._records.usage(name), await self._records.decisions(name)
        return await respond(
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
        form = await read_form(request)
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
        return redirect(f"actions?done={action}")

    async def _actions_page(
        self, session: Session, form: Mapping[str, str], done: str = "", error: str = ""
    ) -> web.Response:
        try:
            log = await self._records.actions()
        except ConnectionError:  # an operator can still act
            log = None
        return await respond(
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
