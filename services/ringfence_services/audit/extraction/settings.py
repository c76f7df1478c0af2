"""The flags that size an extraction audit."""

from typing import Annotated

import msgspec
from msgspec import Meta

ATTACK_NAMES = (
    "qpd",
    "qpd-real",
    "random",
    "natural",
    "foreign",
    "jacobian",
    "boundary",
    "adaptive",
)


class ExtractionSettings(msgspec.Struct, frozen=True, kw_only=True):
    accounts: Annotated[int, Meta(ge=1, le=1_000_000, description="accounts in the ring")] = 1
    queries: Annotated[
        int, Meta(ge=1, le=10_000_000, description="rows that the ring may send in a run")
    ] = 10_000
    repeats: Annotated[int, Meta(ge=1, le=100, description="runs, each with new accounts")] = 3
    real_rows: Annotated[
        int, Meta(ge=2, le=10_000, description="rows of --data that a synthesising thief has")
    ] = 100
    seed: Annotated[int, Meta(ge=0, description="for the split of --data and the attack")] = 0
    baseline: Annotated[
        bool, Meta(description="first run the same attack on --truth-url, at full strength")
    ] = False
