"""The models that replicas have registered, and the profiles that their events refer to."""

from collections.abc import Sequence

import msgspec
import numpy as np

from ringfence.profile import Profile, id_of
from ringfence.queries import Queries
from ringfence_schemas.errors import InputError
from ringfence_schemas.events import Register, Request
from ringfence_schemas.policy import Certified, Policy

PROFILES_KEPT = 4  # a model: replicas move to a new profile one at a time, and may move back


class Model(msgspec.Struct):
    key_id: str
    policy: Policy
    certified: Certified | None
    shadow: bool
    profiles: dict[str, Profile]  # the one in force comes last

    @property
    def profile_id(self) -> str:
        return next(reversed(self.profiles))

    @property
    def profile(self) -> Profile:
        return self.profiles[self.profile_id]

    def flaw(self, request: Request) -> str:
        """Why the request's rows cannot be read, if they cannot."""
        profile = self.profiles.get(request.profile)
        if profile is None:
            return "its profile is not registered"
        rows = request.rows
        sizes = len(request.off_support), len(request.coords), len(request.traits)
        if sizes != (rows, rows * profile.row_bytes[0], rows * profile.row_bytes[1]):
            return "its rows do not match its profile"
        return ""


def admit(event: Register, known: Model | None) -> Model:
    """The model as it stands after `event`. Raises `InputError` for a replica that differs."""
    profile_id = id_of(event.profile)
    if known and known.certified and not event.certified:
        raise InputError(
            f"model {event.model} is certified, and serving it as black-box would void that"
        )
    if known and not event.replace:
        hint = "give every replica the same one, or start this one with --replace"
        if event.key_id != known.key_id:
            raise InputError(f"model {event.model} is served with a different key: {hint}")
        if profile_id != known.profile_id:
            raise InputError(f"model {event.model} is served with a different profile: {hint}")
    profiles = dict(known.profiles) if known else {}
    seen = profile_id in profiles
    profiles[profile_id] = profiles.pop(profile_id) if seen else Profile.from_bytes(event.profile)
    kept = dict(list(profiles.items())[-PROFILES_KEPT:])
    return Model(event.key_id, event.policy, event.certified, event.shadow, kept)


def gather(model: str, profile: Profile, requests: Sequence[Request]) -> tuple[Queries, np.ndarray]:
    """Turn requests into columns, and their organisations."""
    width, traits = profile.space.width, profile.baseline.trait_dtype
    rows = [r.rows for r in requests]
    coords = np.frombuffer(b"".join([r.coords for r in requests]), np.float32).reshape(-1, width)
    queries = Queries(
        model=model,
        ts=np.array([r.ts for r in requests]).repeat(rows),
        account=np.array([r.account for r in requests], object).repeat(rows),
        signals=np.array([r.signals for r in requests], np.uint64).reshape(-1, 3).repeat(rows, 0),
        noise=np.array([r.noise for r in requests], np.float32).repeat(rows),
        coords=coords if np.isfinite(coords).all() else np.nan_to_num(coords, posinf=0, neginf=0),
        traits=np.frombuffer(b"".join([r.traits for r in requests]), traits),
        off_support=np.frombuffer(b"".join([r.off_support for r in requests]), np.uint8) > 0,
    )
    return queries, np.array([r.org for r in requests], object).repeat(rows)
