"""What is on record about an accused account, and about a group of them."""

import msgspec

from ringfence.collusion.changes import CoalitionStatus
from ringfence.collusion.clustering import MIN_CORE
from ringfence_schemas.decisions import Evidence, EvidenceKind


class Finding(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What one account did."""

    evidence: Evidence
    model: str | None = None
    family: str | None = None


class Accused(msgspec.Struct, array_like=True, gc=False):
    findings: dict[EvidenceKind, Finding] = {}
    ties: dict[str, tuple[EvidenceKind, float]] = {}
    group: str = ""

    @property
    def strength(self) -> float:
        return sum(finding.evidence.strength for finding in self.findings.values())


class Group(msgspec.Struct):
    id: str
    active_at: float
    status: CoalitionStatus = "suspected"
    members: dict[str, float] = {}
    evidence: dict[EvidenceKind, Evidence] = {}  # the strongest of each kind
    votes: dict[str, int] = {}  # for its attack family
    crossing: dict[str, list[tuple[str, str]]] = {}  # ties to members of younger coalitions
    review_at: int = 2 * MIN_CORE
    lost: int = 0  # members since the last review

    @property
    def family(self) -> str | None:
        return max(self.votes, key=self.votes.__getitem__, default=None)

    @property
    def seniority(self) -> tuple[bool, int]:
        """Of two that merge, the lower keeps its id."""
        return self.status != "linked", int(self.id[2:])

    def note(self, finding: Finding) -> None:
        kind = finding.evidence.kind
        if finding.evidence.strength >= self.evidence.get(kind, finding.evidence).strength:
            self.evidence[kind] = finding.evidence
        if finding.family:
            self.votes[finding.family] = self.votes.get(finding.family, 0) + 1
