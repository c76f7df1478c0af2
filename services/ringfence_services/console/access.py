"""Signs operators in, and stands in front of every page."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from ringfence_schemas.errors import InputError
from ringfence_services.console.exchange import read_form, redirect, respond
from ringfence_services.console.sessions import LIFETIME, Session, Sessions

Page = Callable[[web.Request, Session], Awaitable[web.Response]]


class Access:
    def __init__(self, check_token: Callable[[str], bool]) -> None:
        self._check_token = check_token
        self._sessions = Sessions()

    def guard(self, page: Page) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def guarded(request: web.Request) -> web.Response:
            session = self._sessions.find(request.cookies.get(_cookie(request), ""))
            if session is None and request.method != "POST":
                scheme, _, token = request.headers.get("Authorization", "").partition(" ")
                if scheme.lower() == "bearer" and self._check_token(token):
                    session = Session("", "", "", 0)
            if session is None:
                return await respond("login.html", None, 401, failed=False)
            if request.method == "POST" and (
                _is_foreign(request) or not session.sent((await read_form(request)).get("csrf", ""))
            ):
                return await _message(session, 403, "This form is not from this session.")
            try:
                return await page(request, session)
            except (ConnectionError, TimeoutError, InputError) as error:
                return await _message(session, 503, f"The history cannot be read: {error}")

        return guarded

    async def login(self, request: web.Request) -> web.Response:
        form = await read_form(request)
        if _is_foreign(request) or not self._check_token(form.get("token", "").strip()):
            return await respond("login.html", None, 401, failed=True)
        session = self._sessions.open(form.get("operator", "").strip()[:100] or "console")
        response = redirect("./")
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
        response = redirect("./")
        response.del_cookie(_cookie(request))
        return response


def _is_foreign(request: web.Request) -> bool:
    """SameSite cookies do not tell one port of a host from another; this header does."""
    return request.headers.get("Sec-Fetch-Site", "same-origin") not in ("same-origin", "none")


def _cookie(request: web.Request) -> str:
    """Named for the port, so that two consoles on one host keep their own sessions."""
    port = request.host.rpartition(":")[2]
    return f"ringfence-{port}" if port.isascii() and port.isdigit() else "ringfence"


async def _message(session: Session, status: int, text: str) -> web.Response:
    return await respond("message.html", session, status, text=text)
