"""The numbers that set a model's budgets and noise."""

from typing import Annotated

import msgspec
from msgspec import Meta

DAY = 86_400.0


class Policy(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Noise is in units of the output's range, so 0.02 is two points of probability."""

    plan: Annotated[
        float, Meta(ge=1, le=1e15, description="default plan, in equivalent queries a period")
    ] = 10_000
    period_days: Annotated[
        float, Meta(ge=1e-5, le=36_500, description="days after which budgets renew")
    ] = 30
    depth: Annotated[
        float,
        Meta(ge=1, le=1e6, description="most answers that a narrow caller gets, in plans"),
    ] = 20
    min_noise: Annotated[float, Meta(ge=1e-6, le=1e3, description="noise on a fresh budget")] = 0.01
    off_support_noise: Annotated[
        float, Meta(ge=1e-6, le=1e3, description="least noise on strange or derived inputs")
    ] = 0.08
    max_noise: Annotated[
        float, Meta(ge=1e-6, le=1e3, description="noise on the last answer before a 429")
    ] = 0.15
    service_pool: Annotated[
        float,
        Meta(gt=0, le=1e12, description="answers for all default-plan accounts, in plans"),
    ] = 10_000
    service_reserve: Annotated[
        float,
        Meta(ge=0, lt=1, description="share of the service pool kept for established accounts"),
    ] = 0.5
    off_support_pool: Annotated[
        float,
        Meta(gt=0, le=1e12, description="strange or derived answers for anyone, in plans"),
    ] = 1.25
    off_support_reserve: Annotated[
        float,
        Meta(ge=0, le=1e12, description="further ones for established accounts, in plans"),
    ] = 10
    off_support_tolerance: Annotated[
        float,
        Meta(ge=0, le=1, description="share of an account's rows that may be strange for free"),
    ] = 0.1
    largest_share: Annotated[
        float,
        Meta(gt=0, le=1, description="most of the service pool that one coalition may use"),
    ] = 0.5
    max_accounts: Annotated[
        int, Meta(ge=1, description="callers in a period, past which unknown ones are refused")
    ] = 2_000_000
    established_days: Annotated[
        float, Meta(ge=0, le=36_500, description="age at which an account may use the reserves")
    ] = 1
    established_rows: Annotated[
        int, Meta(ge=0, description="ordinary rows that it must also have sent")
    ] = 20

    def __post_init__(self) -> None:
        if self.min_noise > self.max_noise:
            raise ValueError("min_noise must not be above max_noise")

    def period_of(self, ts: float) -> int:
        return int(ts // (self.period_days * DAY))

    def period_end(self, period: int) -> float:
        return (period + 1) * self.period_days * DAY


class Certified(msgspec.Struct, frozen=True):
    """What a certified protection asks of the ledger."""

    protection: str
    dataset: str  # models that name one data set share its lifetime cap
    lifetime_precision: float | None = None  # None when answers cost no privacy
    sensitivity: float | None = None  # precision means the same loss only while this is the same
