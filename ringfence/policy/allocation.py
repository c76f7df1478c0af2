"""How noise rises as a budget is used, and how large that makes each budget."""

import math

from ringfence_schemas.events import Pool
from ringfence_schemas.policy import Certified, Policy

ROUNDING = 1e-9


class Allocation:
    """APBA's shape, `σ = least / sqrt(1 − u)`, with `u` scaled to end at the most noise allowed."""

    def __init__(self, least_noise: float, most_noise: float) -> None:
        self.top = least_noise**-2
        self._slope = 1 - (least_noise / most_noise) ** 2

    def precision_at(self, share: float) -> float:
        """What one row costs when the largest used share of its budgets is `share`."""
        return self.top * (1 - self._slope * share)

    def capacity(self, rows: float) -> float:
        """The budget that `rows` answers use up, each costing less than the one before."""
        if self._slope < ROUNDING:
            return rows * self.top
        return rows * self.top * self._slope / -math.log1p(-self._slope)

    def mean_share(self, spent: float, capacity: float, rows: int) -> float:
        """The used share, averaged over `rows` more answers; infinite if they do not fit.

        Pricing a batch at this share makes it cost what its rows would cost one by one.
        """
        if spent >= capacity:
            return math.inf
        start = 1 - self._slope * spent / capacity
        decay = rows * self.top * self._slope / capacity
        mean = start * -math.expm1(-decay) / decay if decay > ROUNDING else start
        if spent + rows * self.top * mean > capacity * (1 + ROUNDING):
            return math.inf
        return (1 - mean) / self._slope if self._slope >= ROUNDING else spent / capacity


class Terms:
    """A model's policy, turned into precision."""

    def __init__(self, policy: Policy, certified: Certified | None = None) -> None:
        self.policy = policy
        self.certified = certified
        strange_noise = min(max(policy.off_support_noise, policy.min_noise), policy.max_noise)
        self.ordinary = Allocation(policy.min_noise, policy.max_noise)
        self.strange = Allocation(strange_noise, policy.max_noise)
        self.lifetime = math.inf
        if certified and certified.lifetime_precision is not None:
            self.lifetime = certified.lifetime_precision
        self._precision_per_query = self.ordinary.capacity(policy.depth)
        self._service = self.ordinary.capacity(policy.service_pool * policy.plan)
        self._largest_share = policy.largest_share * min(self._service, self.lifetime)

    def pooled(self, plan: float) -> bool:
        """Whether a caller draws on the pools. Under a certificate, everyone does."""
        return not plan or self.certified is not None

    def precision_cap(self, plan: float, pooled: bool) -> float:
        """The most precision for one account, organisation or coalition in a period."""
        cap = plan * self._precision_per_query
        return min(cap, self._largest_share) if pooled else cap

    def pool_size(self, pool: Pool, spent_in_other_periods: float = 0.0) -> float:
        policy = self.policy
        if pool == "off-support":
            return self.strange.capacity(policy.off_support_pool * policy.plan)
        if pool == "off-support-reserve":
            return self.strange.capacity(policy.off_support_reserve * policy.plan)
        share = policy.service_reserve if pool == "service-reserve" else 1 - policy.service_reserve
        return share * max(0.0, min(self._service, self.lifetime - spent_in_other_periods))
