"""The flags that say which endpoint an audit calls, and how."""

from typing import Annotated

import msgspec
from msgspec import Meta


class EndpointSettings(msgspec.Struct, frozen=True, kw_only=True):
    account_header: Annotated[str, Meta(min_length=1, description="names the caller")] = (
        "X-Account-Id"
    )
    header: Annotated[
        tuple[str, ...], Meta(description="'Name: value' to send with every request to --url")
    ] = ()
    input_name: Annotated[
        str, Meta(description="the input tensor (default: from the model's metadata)")
    ] = ""
    output_name: Annotated[
        str, Meta(description="the output to ask for (default: scores if any, else labels)")
    ] = ""
