"""Reads a browser's forms, and answers it."""

import asyncio
from typing import Any

from aiohttp import web

from ringfence_services.console.pages import CONTENT_POLICY, render
from ringfence_services.console.sessions import Session
from ringfence_services.console.views import knowledge_chart

_HEADERS = {
    "Content-Security-Policy": CONTENT_POLICY + "; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


async def read_form(request: web.Request) -> dict[str, str]:
    if request.content_type != "application/x-www-form-urlencoded":
        return {}
    try:
        return {name: str(value) for name, value in (await request.post()).items()}
    except ValueError, LookupError:  # not text in the charset that it names
        return {}


def redirect(location: str) -> web.Response:
    return web.Response(status=303, headers={**_HEADERS, "Location": location})


async def respond(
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
