"""How an operator chooses a protection."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ringfence_schemas.errors import InputError


class MechanismSettings(msgspec.Struct, frozen=True, kw_only=True):
    protection: Annotated[
        Literal["", "black-box", "shards", "head"],
        Meta(description="shards or head, which --shards and --head imply, or else black-box"),
    ] = ""
    field: Annotated[
        float, Meta(ge=0, le=0.15, description="size of the keyed shift on ordinary inputs")
    ] = 0.015
    off_support_field: Annotated[
        float, Meta(ge=0, le=0.15, description="size of a second one, far off the support")
    ] = 0.08
    off_support_fade: Annotated[
        float, Meta(ge=0, le=1, description="how far scores fade there to just the top class")
    ] = 1
    grid: Annotated[
        float, Meta(ge=1e-6, le=0.1, description="step that answers are rounded to")
    ] = 0.001
    head: Annotated[str, Meta(description="head: the file that `certify` wrote")] = ""
    shards: Annotated[
        int, Meta(ge=0, le=1_000_000, description="shards: how many models the upstream runs")
    ] = 0
    shards_averaged: Annotated[
        bool, Meta(description="shards: the upstream averages, so ε rests on your word")
    ] = False
    epsilon: Annotated[
        float,
        Meta(ge=0, le=100, description="ε for the data set's lifetime; a head must be within it"),
    ] = 0
    delta: Annotated[float, Meta(ge=1e-15, le=0.1, description="the δ that goes with it")] = 1e-5
    dataset: Annotated[
        str, Meta(description="shards: names the training data; its models share one cap")
    ] = ""

    def chosen(self, has_head: bool) -> str:
        """The protection in force. A flag that asks for a guarantee is never silently ignored."""
        given = {"head": has_head or self.head, "shards": self.shards or self.shards_averaged}
        wanted = sorted({self.protection, *(name for name in given if given[name])} - {""})
        if len(wanted) > 1:
            raise InputError(f"the flags ask for both {wanted[0]} and {wanted[1]}; choose one")
        chosen = wanted[0] if wanted else "black-box"
        if self.epsilon and chosen == "black-box":
            raise InputError("black-box has no ε; --epsilon needs --shards or --head")
        return chosen
