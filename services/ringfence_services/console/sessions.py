"""Signed-in browsers. A cookie holds a random id and never the token: cookies ignore ports."""

import secrets
import time
from typing import NamedTuple

LIFETIME = 12 * 3600
MOST_SESSIONS = 1000


class Session(NamedTuple):
    id: str
    operator: str
    csrf: str  # every form repeats it, which another site cannot
    expires: float

    def sent(self, csrf: str) -> bool:
        return secrets.compare_digest(self.csrf.encode(), csrf.encode(errors="replace"))


class Sessions:
    def __init__(self) -> None:
        self._open: dict[str, Session] = {}

    def open(self, operator: str) -> Session:
        if len(self._open) >= MOST_SESSIONS:
            del self._open[next(iter(self._open))]
        name, csrf = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
        self._open[name] = Session(name, operator, csrf, time.time() + LIFETIME)
        return self._open[name]

    def find(self, name: str) -> Session | None:
        session = self._open.get(name)
        return session if session and time.time() < session.expires else None

    def close(self, session: Session) -> None:
        self._open.pop(session.id, None)
