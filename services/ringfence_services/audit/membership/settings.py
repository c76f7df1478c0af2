"""The flags that size a membership audit."""

from typing import Annotated

import msgspec
from msgspec import Meta

ATTACK_NAMES = ("confidence", "shadow", "neighbourhood")


class MembershipSettings(msgspec.Struct, frozen=True, kw_only=True):
    accounts: Annotated[int, Meta(ge=1, le=1_000_000, description="accounts in the ring")] = 1
    records: Annotated[
        int, Meta(ge=20, le=1_000_000, description="most members, and most others, to test")
    ] = 1_000
    repeats: Annotated[int, Meta(ge=1, le=100, description="runs, each with new accounts")] = 3
    delta: Annotated[float, Meta(ge=1e-15, le=0.1, description="δ of the empirical ε")] = 1e-5
    seed: Annotated[int, Meta(ge=0, description="for the choice of records and the attacks")] = 0
    model: Annotated[str, Meta(description="neighbourhood: the model to name in requests")] = ""
    mask_model: Annotated[
        str, Meta(description="neighbourhood: masked language model, by name or path")
    ] = "distilbert/distilbert-base-uncased"
    neighbours: Annotated[
        int, Meta(ge=1, le=1_000, description="neighbourhood: variants of each text")
    ] = 10
