"""Stops accounts that work together from copying a model through its prediction API."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ringfence.caller import Caller
    from ringfence.guard import Guard
    from ringfence.policy.gate import Refusal
    from ringfence.profile import Profile
    from ringfence_schemas.errors import InputError
    from ringfence_schemas.policy import Policy

__all__ = ["Caller", "Guard", "InputError", "Policy", "Profile", "Refusal"]

# Loaded on first use, so that a command pays only for the parts that it needs.
_HOMES = {
    "Caller": "ringfence.caller",
    "Guard": "ringfence.guard",
    "InputError": "ringfence_schemas.errors",
    "Policy": "ringfence_schemas.policy",
    "Profile": "ringfence.profile",
    "Refusal": "ringfence.policy.gate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ringfence' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
