"""What a client is told when it gets no answer."""

import logging
import math

from ringfence.privacy.mechanism import UpstreamFault
from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.replica import Refusal

log = logging.getLogger(__name__)

MAX_MESSAGE = 600  # a message may quote the request


class Rejection(Exception):
    """An HTTP status and a message that is safe to show."""

    def __init__(self, status: int, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.message = message[:MAX_MESSAGE].encode(errors="replace").decode()
        self.retry_after = retry_after
        self.request_id = ""

    def headers(self) -> list[tuple[str, str]]:
        return [("Retry-After", str(math.ceil(self.retry_after)))] if self.retry_after else []


class UpstreamError(UpstreamFault):
    """A fault of the upstream for which a status other than 502 may say more."""

    def __init__(self, message: str, status: int = 502) -> None:
        super().__init__(message)
        self.status = status


def as_rejection(error: Exception) -> Rejection:
    match error:
        case Rejection():
            return error
        case Refusal():
            rejection = Rejection(error.status, error.message, error.retry_after)
        case UpstreamFault():
            rejection = Rejection(getattr(error, "status", 502), str(error))
        case InputError():
            rejection = Rejection(400, str(error))
        case _:
            log.error("a request failed", exc_info=error)
            rejection = Rejection(500, "internal error in Ringfence; its log has the cause")
    rejection.request_id = getattr(error, "request_id", "")
    return rejection
