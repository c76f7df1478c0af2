"""Turns queries that no sidecar guarded into the events that one would have sent."""

from collections.abc import Sequence

from ringfence.keys import Key
from ringfence.privacy.mechanism import Mechanism
from ringfence.privacy.settings import MechanismSettings
from ringfence.profile import Profile
from ringfence.protection import Call, ProtectedModel
from ringfence_schemas.policy import Policy


class Observer(ProtectedModel):
    def __init__(self, name: str, profile: Profile, policy: Policy, key: Key) -> None:
        unused = Mechanism({}, profile.space, key, MechanismSettings(), name)
        super().__init__(name, profile, unused, policy, key)
        self.key = key

    def observe(self, calls: Sequence[Call]) -> None:
        """Complete each call's event. A clean answer costs as much as the least noisy one."""
        self.screen(calls, self.describe(calls))
        precision = self.terms.policy.min_noise**-2
        for call in calls:
            call.request.outcome = "observed"
            call.request.precision = precision * call.request.rows
