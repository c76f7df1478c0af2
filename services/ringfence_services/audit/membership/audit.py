"""Membership attacks on one endpoint, repeated, beside the same attacks on the undefended one."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from ringfence_schemas.errors import InputError
from ringfence_services.audit.membership.scoring import Outcome, Run, judge
from ringfence_services.audit.membership.settings import MembershipSettings
from ringfence_services.audit.membership.shadows import ShadowAttack
from ringfence_services.audit.ring import Oracle, Ring, account_names

CONFIDENCE = 0.95  # of all of a target's bounds on ε together
LEAST_RECORDS = 20
MOST_SHADOW_RECORDS = 4_000

# The positions of the answered records and their answers -> a score for each of those.
Attack = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Records(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray | None = None  # as columns of the model's scores

    def take(self, places: np.ndarray) -> Records:
        return Records(self.rows[places], None if self.labels is None else self.labels[places])


class Trial(NamedTuple):
    """Members and others in equal numbers and random order, and others that were left over."""

    records: Records
    member: np.ndarray
    spare: Records


class Findings(msgspec.Struct, kw_only=True):
    auc: float  # this and the next: of the strongest attack on the endpoint
    epsilon: float
    delta: float
    accounts: int
    members: int
    attacks: dict[str, Outcome]
    undefended: dict[str, Outcome] | None
    honest_rows: int = 0
    honest_agreement: float | None = None  # with the undefended model
    honest_refused: float | None = None
    statuses: dict[int, int] = {}


def arrange(members: Records, others: Records, settings: MembershipSettings, spare: bool) -> Trial:
    """With `spare`, at least half of the others are kept back to train shadows."""
    count = min(settings.records, len(members.rows), len(others.rows) // (2 if spare else 1))
    if count < LEAST_RECORDS:
        needed = LEAST_RECORDS * (2 if spare else 1)
        raise InputError(f"an audit needs at least {LEAST_RECORDS} members and {needed} others")
    rng = np.random.default_rng(settings.seed)
    order = rng.permutation(len(others.rows))
    inside = members.take(rng.permutation(len(members.rows))[:count])
    outside = others.take(order[:count])
    labels = [part.labels for part in (inside, outside) if part.labels is not None]
    both = Records(
        np.concatenate([inside.rows, outside.rows]),
        np.concatenate(labels) if len(labels) == 2 else None,
    )
    mixed = rng.permutation(2 * count)
    return Trial(both.take(mixed), mixed < count, others.take(order[count:][:MOST_SHADOW_RECORDS]))


def classifier_attacks(
    names: Sequence[str], trial: Trial, classes: int, seed: int
) -> dict[str, Attack]:
    (rows, labels), attacks = trial.records, dict[str, Attack]()
    if "confidence" in names:
        attacks["confidence"] = lambda places, answers: (
            answers.max(axis=1)
            if labels is None
            else answers[np.arange(len(places)), labels[places]]
        )
    if "shadow" in names:
        if labels is None or trial.spare.labels is None:
            raise InputError("the shadow attack needs a `label` column in both files")
        print("training shadow models", file=sys.stderr)
        shadows = ShadowAttack(trial.spare.rows, trial.spare.labels, classes, seed)
        attacks["shadow"] = lambda at, answers: shadows.scores(rows[at], labels[at], answers)
    return attacks


def neighbourhood_attack(width: int) -> Attack:
    """For queries that hold each text and then its `width - 1` neighbours."""

    def attack(places: np.ndarray, losses: np.ndarray) -> np.ndarray:
        table = np.full((places.max() // width + 1, width), np.nan)
        table.flat[places] = losses[:, 0]
        known = ~np.isnan(table[:, 1:])
        with np.errstate(invalid="ignore"):
            gaps = np.nansum(table[:, 1:], axis=1) / known.sum(axis=1) - table[:, 0]
        return gaps[places // width]

    return attack


def audit(
    oracle: Oracle,
    bare: Oracle | None,
    queries: np.ndarray,
    member: np.ndarray,
    attacks: Mapping[str, Attack],
    settings: MembershipSettings,
    prefix: str,
) -> Findings:
    """`queries` holds the same number of rows for each record, in the order of `member`."""
    width = len(queries) // len(member)
    confidence = 1 - (1 - CONFIDENCE) / (settings.repeats * len(attacks))

    def attack_all(target: Oracle, repeats: int, place: str) -> dict[str, Outcome]:
        runs: dict[str, list[Run]] = {name: [] for name in attacks}
        for repeat in range(1, repeats + 1):
            print(f"run {repeat} of {repeats} on {place}", file=sys.stderr)
            accounts = account_names(f"{prefix}-ring{repeat}", settings.accounts)
            places, answers = Ring(target, accounts, len(queries)).ask(queries)
            for name, attack in attacks.items():
                scores = np.full(len(member), np.nan)
                if len(places):
                    scores[places // width] = attack(places, answers)
                runs[name].append(judge(scores, member, settings.delta, confidence))
        return {name: Outcome.of(found) for name, found in runs.items()}

    undefended = attack_all(bare, 1, "--truth-url") if bare else None
    outcomes = attack_all(oracle, settings.repeats, "--url")
    return Findings(
        auc=max(outcome.auc for outcome in outcomes.values()),
        epsilon=max(outcome.epsilon for outcome in outcomes.values()),
        delta=settings.delta,
        accounts=settings.accounts,
        members=int(member.sum()),
        attacks=outcomes,
        undefended=undefended,
    )
