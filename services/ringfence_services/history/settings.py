"""Where the history lives, and for how long."""

from typing import Annotated

import msgspec
from msgspec import Meta

RETENTION_DAYS = 90.0


class ClickHouseAddress(msgspec.Struct, frozen=True, kw_only=True):
    clickhouse: Annotated[
        str,
        Meta(description="clickhouse://HOST[:PORT][/DATABASE], or clickhouses:// for TLS"),
    ] = ""
    clickhouse_user: Annotated[str, Meta(description="user, unless the URL names one")] = ""
    clickhouse_password: Annotated[
        str, Meta(description="password; best set as RINGFENCE_CLICKHOUSE_PASSWORD")
    ] = ""
    clickhouse_ca_file: Annotated[
        str, Meta(description="certificate authorities to trust in place of the system's")
    ] = ""
    clickhouse_cert_file: Annotated[str, Meta(description="client certificate")] = ""
    clickhouse_key_file: Annotated[str, Meta(description="key of the client certificate")] = ""


class ClickHouseSettings(ClickHouseAddress, frozen=True, kw_only=True):
    retention_days: Annotated[
        float, Meta(ge=0, le=36_500, description="days of history to keep; 0 keeps everything")
    ] = RETENTION_DAYS
