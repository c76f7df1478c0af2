"""The graph of accused accounts, and the coalitions that it forms.

An account enters the graph only for what it did itself, so being copied links nobody.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter

import msgspec

from ringfence.collusion.changes import Change, ChangeKind, Coalition
from ringfence.collusion.clustering import MIN_CORE, independent_ties, separable_parts
from ringfence.collusion.group import Accused, Finding, Group
from ringfence_schemas.decisions import Evidence, EvidenceKind

LINKED_SIZE = 3
PAIR_STRENGTH = 20.0  # what each of only two accounts must show
ENOUGH_TIES = 8  # inside its own coalition, an account needs no more
MERGE_SHARE = 0.2  # of the smaller coalition, each with a partner of its own in the larger
MAX_MERGE_TIES = 30
REVIEWED_LOSS = 0.01  # of its members, after which a coalition is clustered again
SUSPICION_LASTS = 14 * 86_400.0

Edge = tuple[str, str, EvidenceKind, float]


class Coalitions(msgspec.Struct):
    accused: dict[str, Accused] = {}
    groups: dict[str, Group] = {}
    followers: dict[str, list[str]] = {}  # an account that is not accused -> those who point to it
    cleared: dict[str, float] = {}
    issued: int = 0
    changes: list[Change] = []

    def take_changes(self) -> list[Change]:
        changes, self.changes = self.changes, []
        return changes

    def view(self, name: str) -> Coalition:
        group = self.groups[name]
        evidence = tuple(group.evidence.values())
        return Coalition(name, group.status, dict(group.members), evidence, group.family)

    def edges(self, name: str) -> list[Edge]:
        members = self.groups[name].members
        return [
            (actor, other, kind, strength)
            for actor in members
            for other, (kind, strength) in self.accused[actor].ties.items()
            if actor < other and other in members
        ]

    def linked_group(self, actor: str) -> str:
        """The id of the coalition whose budget this actor shares, or else an empty string."""
        case = self.accused.get(actor)
        return case.group if case and case.group and self._is_linked(case.group) else ""

    def accuse(self, actor: str, finding: Finding, others: Iterable[str], ts: float) -> None:
        """Record a finding, tie the actor to its accused partners and update their coalitions."""
        case = self.accused.get(actor) or self.accused.setdefault(actor, Accused())
        case.findings[finding.evidence.kind] = finding
        partners = [*self.followers.pop(actor, ())]
        for other in others:
            if other in self.accused:
                partners.append(other)
            else:
                # Accounts that copy the same victim belong together, without the victim.
                fellows = self.followers.get(other, [])
                partners += fellows
                if actor not in fellows:
                    self.followers[other] = [*fellows[-2:], actor]
        tied = [other for other in partners if self._tie(actor, other, finding.evidence)]
        if case.group:
            group = self.groups[case.group]
            group.active_at = ts
            group.note(finding)
            self._promote(group, ts, finding.model)
        if tied:
            self._place(actor, ts, finding.model)
            for other in tied:
                self._bridge(actor, other, ts, finding.model)

    def link(self, actors: Sequence[str], ts: float) -> None:
        """Join these actors, and the coalitions that they are in, on an operator's word."""
        actors = list(dict.fromkeys(actors))
        if len(actors) < 2:
            return
        finding = Finding(Evidence("operator", "An operator linked these accounts."))
        for actor in actors:
            self.cleared.pop(actor, None)
            self.accused.setdefault(actor, Accused()).findings["operator"] = finding
            self._tie(actor, actors[0], finding.evidence)
        names = {self.accused[actor].group for actor in actors} - {""}
        groups = sorted((self.groups[name] for name in names), key=_seniority) or [self._found(ts)]
        group = groups[0]
        group.note(finding)
        newcomers = [actor for actor in actors if not self.accused[actor].group]
        self._admit(group, newcomers, ts)
        if not self._promote(group, ts, None) and newcomers:
            self._announce("linked", group, ts, "Linked by an operator.", joined=newcomers)
        for other in groups[1:]:
            self._merge(group, other, ts, None)

    def release(self, actors: Iterable[str], ts: float, reason: str) -> None:
        """Drop all findings against these actors, and recluster what they leave behind."""
        left: dict[str, list[str]] = {}
        for actor in actors:
            if case := self.accused.pop(actor, None):
                for other in case.ties:
                    del self.accused[other].ties[actor]
                if case.group:
                    del self.groups[case.group].members[actor]
                    left.setdefault(case.group, []).append(actor)
        for name, gone in left.items():
            group = self.groups[name]
            self._shrink(group, gone, ts, reason)
            group.lost += len(gone)
            if name in self.groups and group.lost >= REVIEWED_LOSS * len(group.members):
                self._review(group, ts)

    def withdraw(self, actors: Iterable[str], kind: EvidenceKind, ts: float, reason: str) -> None:
        """Take back one kind of finding. Those with nothing else against them go free."""
        cases = {actor: self.accused[actor] for actor in actors if actor in self.accused}
        for case in cases.values():
            case.findings.pop(kind, None)
        alone = [actor for actor, case in cases.items() if case.findings.keys() <= {"gateway"}]
        self.release(alone, ts, reason)

    def forget(self, actor: str, ts: float) -> None:
        if actor in self.accused:
            self.release([actor], ts, "An operator took an account out.")
        self.cleared.pop(actor, None)
        self.followers.pop(actor, None)
        for fellows in self.followers.values():
            fellows[:] = [other for other in fellows if other != actor]
        for group in self.groups.values():
            for ties in group.crossing.values():
                ties[:] = [pair for pair in ties if actor not in pair]

    def report_drift(self, model: str, ts: float) -> None:
        summary = "Many established accounts' inputs have left the reference. Fit a new profile."
        self.changes.append(Change(kind="drift", ts=ts, model=model, summary=summary))

    def expire(self, ts: float) -> None:
        for group in list(self.groups.values()):
            if group.status == "suspected" and ts - group.active_at > SUSPICION_LASTS:
                self.release(list(group.members), ts, "No further evidence came.")

    def _is_linked(self, name: str) -> bool:
        return self.groups[name].status == "linked"

    def _tie(self, actor: str, other: str, evidence: Evidence) -> bool:
        one, two = self.accused[actor], self.accused.get(other)
        if two is None or two is one or other in one.ties:
            return False
        settled = one.group and one.group == two.group
        if len(one.ties) >= ENOUGH_TIES * (1 if settled else 4) and two.group:
            return False
        one.ties[other] = two.ties[actor] = (evidence.kind, evidence.strength)
        return True

    def _place(self, actor: str, ts: float, model: str | None) -> None:
        """Put the actor where most of its ties lead, with the loose accounts that it reaches."""
        case = self.accused[actor]
        pull = Counter(self.accused[other].group for other in case.ties)
        loose = pull.pop("", 0)
        home = self.groups.get(case.group)
        best = self.groups[max(pull, key=lambda g: (self._is_linked(g), pull[g]))] if pull else None
        if home is None:
            group = best or self._found(ts)
        elif best and pull[best.id] > pull[home.id] + 1 and "operator" not in case.findings:
            group = best
        else:
            group = home
        arrivals = [] if group is home else [actor]
        if loose:
            arrivals += self._loose_around(actor)
        if arrivals:
            self._grow(group, arrivals, ts, model)
        if home and group is not home:
            self._shrink(home, [], ts, f"Its accounts moved to {group.id}.")

    def _loose_around(self, actor: str) -> list[str]:
        reached, seen = [actor], {actor}
        for one in reached:
            for other in self.accused[one].ties:
                if other not in seen and not self.accused[other].group:
                    seen.add(other)
                    reached.append(other)
        return reached[1:]

    def _found(self, ts: float) -> Group:
        self.issued += 1
        group = self.groups[f"c-{self.issued}"] = Group(f"c-{self.issued}", ts)
        return group

    def _admit(self, group: Group, actors: Iterable[str], ts: float) -> None:
        group.active_at = ts
        for actor in actors:
            case = self.accused[actor]
            since = self.groups[case.group].members.pop(actor) if case.group else ts
            group.members[actor] = since if case.group and self._is_linked(case.group) else ts
            case.group = group.id
            for finding in case.findings.values():
                group.note(finding)

    def _grow(self, group: Group, actors: list[str], ts: float, model: str | None) -> None:
        self._admit(group, actors, ts)
        verdict = "share one budget" if group.status == "linked" else "appear to work together"
        summary = f"{len(group.members):,} accounts {verdict}."
        self._announce(group.status, group, ts, summary, model, joined=actors)
        self._promote(group, ts, model)
        if len(group.members) >= group.review_at:
            self._review(group, ts)

    def _promote(self, group: Group, ts: float, model: str | None) -> bool:
        if group.status == "linked" or not (
            len(group.members) >= LINKED_SIZE
            or "operator" in group.evidence
            or all(self.accused[actor].strength >= PAIR_STRENGTH for actor in group.members)
        ):
            return False
        group.status, group.members = "linked", dict.fromkeys(group.members, ts)
        summary = f"{len(group.members):,} accounts now share one budget."
        self._announce("linked", group, ts, summary, model, joined=group.members)
        return True

    def _bridge(self, actor: str, other: str, ts: float, model: str | None) -> None:
        """Merge two coalitions once enough different accounts tie them together."""
        names = {self.accused[actor].group, self.accused[other].group}
        if len(names) < 2 or "" in names:
            return
        older, younger = sorted((self.groups[name] for name in names), key=_seniority)
        ties = older.crossing.setdefault(younger.id, [])
        ties.append((actor, other))
        smaller = min(len(older.members), len(younger.members))
        needed = 1 if smaller < LINKED_SIZE else 2 if smaller < MIN_CORE else 3
        needed = min(max(needed, int(MERGE_SHARE * smaller)), MAX_MERGE_TIES)
        if len(ties) < needed:
            return
        ties[:] = [
            pair
            for pair in ties[-4 * MAX_MERGE_TIES :]
            if {self.accused[end].group for end in pair if end in self.accused} == names
        ]
        if independent_ties(ties) >= needed:
            self._merge(older, younger, ts, model)

    def _merge(self, group: Group, other: Group, ts: float, model: str | None) -> None:
        actors = list(other.members)
        self._admit(group, actors, ts)
        del self.groups[other.id]
        group.crossing.pop(other.id, None)
        summary = f"{other.id} merged into {group.id}, which has {len(group.members):,} accounts."
        self._announce("merged", group, ts, summary, model, joined=actors, related=other.id)
        self._promote(group, ts, model)

    def _shrink(self, group: Group, gone: list[str], ts: float, reason: str) -> None:
        if len(group.members) < 2:
            for actor in group.members:
                self.accused[actor].group = ""
            gone = [*gone, *group.members]
            del self.groups[group.id]
        elif not gone:
            return
        self._announce("retracted", group, ts, reason, left=gone)

    def _review(self, group: Group, ts: float) -> None:
        """Split off whatever hangs on by one account. Runs as the size doubles, so it is linear."""
        if "operator" not in group.evidence and len(group.members) >= 2 * MIN_CORE - 1:
            for part in separable_parts(edge[:2] for edge in self.edges(group.id))[1:]:
                offshoot = self._found(ts)
                offshoot.status = group.status
                self._admit(offshoot, part, ts)
                summary = f"{len(part):,} accounts were tied to {group.id} by one account at most."
                self._announce("split", offshoot, ts, summary, joined=part, related=group.id)
        group.lost = 0
        group.review_at = 2 * max(len(group.members), MIN_CORE)

    def _announce(
        self,
        kind: ChangeKind,
        group: Group,
        ts: float,
        summary: str,
        model: str | None = None,
        *,
        joined: Iterable[str] = (),
        left: Iterable[str] = (),
        related: str = "",
    ) -> None:
        change = Change(
            kind=kind,
            ts=ts,
            coalition=group.id,
            status=group.status,
            joined=tuple(joined),
            left=tuple(left),
            related=(related,) if related else (),
            evidence=tuple(group.evidence.values()),
            family=group.family,
            model=model,
            summary=summary,
        )
        self.changes.append(change)


_seniority = attrgetter("seniority")
