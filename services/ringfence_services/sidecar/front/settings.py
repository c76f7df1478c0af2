"""The flags of `serve` that concern clients and upstreams."""

from typing import Annotated

import msgspec
from msgspec import Meta

MEBIBYTE = 1 << 20

Port = Annotated[int, Meta(ge=0, le=65_535)]


class FrontSettings(msgspec.Struct, frozen=True, kw_only=True):
    host: Annotated[str, Meta(description="address to listen on")] = "127.0.0.1"
    port: Annotated[Port, Meta(description="HTTP port, or 0 for any free one")] = 8000
    grpc_port: Annotated[Port | None, Meta(description="also serve V2 gRPC on this port")] = None

    trusted_proxy: Annotated[
        tuple[str, ...],
        Meta(description="address or network whose identity headers count (default: loopback)"),
    ] = ()
    account_header: Annotated[str, Meta(min_length=1, description="names the caller")] = (
        "X-Account-Id"
    )
    plan_header: Annotated[str, Meta(description="names one of the config's [plans]")] = "X-Plan"
    org_header: Annotated[str, Meta(description="names an organisation with one budget")] = ""
    address_header: Annotated[str, Meta(description="holds the caller's address")] = (
        "X-Forwarded-For"
    )
    client_header: Annotated[str, Meta(description="names the caller's software")] = "User-Agent"
    payment_header: Annotated[str, Meta(description="holds a payment fingerprint")] = ""
    api_key_header: Annotated[
        str, Meta(description="without a gateway, the account is a keyed hash of this header")
    ] = ""
    anonymous: Annotated[
        bool, Meta(description="serve unnamed callers, with one account for each address")
    ] = False
    forward_header: Annotated[
        tuple[str, ...], Meta(description="header to send upstream (default: Authorization)")
    ] = ("Authorization",)

    max_body_mb: Annotated[
        float, Meta(gt=0, le=1024, description="largest request, once decompressed")
    ] = 32
    max_in_flight_mb: Annotated[
        float, Meta(gt=0, le=1e6, description="most that all open requests may hold")
    ] = 384
    max_rows: Annotated[int, Meta(ge=1, description="most rows in a request")] = 65_536
    max_characters: Annotated[
        int, Meta(ge=1, description="most text in a request, over all its rows")
    ] = 4_000_000
    max_connections: Annotated[int, Meta(ge=1, description="most open connections")] = 4096
    client_timeout: Annotated[
        float, Meta(gt=0, le=1e6, description="seconds for a client to send, or to read")
    ] = 30
    upstream_timeout: Annotated[
        float, Meta(gt=0, le=1e6, description="seconds for the upstream to answer")
    ] = 120
    drain_timeout: Annotated[
        float, Meta(gt=0, le=1e6, description="seconds for open requests to finish on a stop")
    ] = 10

    def __post_init__(self) -> None:
        if self.max_body_mb > self.max_in_flight_mb:
            raise ValueError("--max-body-mb must not be above --max-in-flight-mb")

    @property
    def max_body(self) -> int:
        return int(self.max_body_mb * MEBIBYTE)
