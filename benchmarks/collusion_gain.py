"""What extra accounts buy a thief, through the real sidecar.

python -m benchmarks.collusion_gain [--attack NAME] [--repeats N] [--plot FILE]
"""

import argparse
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.experiments.defences import quota
from benchmarks.experiments.tables import print_table
from benchmarks.experiments.victims import Victim, fashion
from ringfence_schemas.policy import DAY
from ringfence_services.audit.extraction.scoring import Theft
from ringfence_services.audit.honest import ROWS_AN_ACCOUNT, HonestCost
from ringfence_services.audit.ring import account_names
from ringfence_services.demo.deployment import NO_POOLS, deploy
from ringfence_services.demo.model_server import model_server

PLAN = 200
QUERIES = 4_000
ACCOUNTS = (1, 10, 100, 1_000, QUERIES)  # the last is one query an account
ATTACKS = {
    "qpd-real": "flooding",
    "jacobian": "augmentation",
    "boundary": "boundary search",
    "foreign": "foreign data",
    "adaptive": "adaptive",
}
GHOST_POOL = 8  # plans, half of them reserved
ESTABLISHED_SECONDS = 5

Curves = Mapping[str, Mapping[str, Sequence[Theft]]]  # by attack, defence and size of the ring


class Bench(NamedTuple):
    victim: Victim
    upstream: str
    plan: int = PLAN
    queries: int = QUERIES

    def behind_quota(self, attack: str, accounts: int, seed: int) -> Theft:
        oracle = quota(self.victim.predict, self.plan)
        return self.victim.attack(attack, oracle, accounts, self.queries, seed)

    def behind_budgets(self, attack: str, accounts: int, seed: int) -> Theft:
        """The same sidecar and noise, with no links and no pools."""
        with deploy(self.upstream, self.victim.profile, "--plan", self.plan, *NO_POOLS) as sidecar:
            sidecar.keep_apart(account_names("ring", accounts))
            return self.victim.attack(attack, sidecar.ask, accounts, self.queries, seed)

    def behind_ringfence(self, attack: str, accounts: int, seed: int) -> Theft:
        with deploy(self.upstream, self.victim.profile, "--plan", self.plan) as sidecar:
            return self.victim.attack(attack, sidecar.ask, accounts, self.queries, seed)


class Ghost(NamedTuple):
    theft: Theft
    linked: int
    refusals: dict[str, int]  # the ring's, by the budget that was used up
    established: HonestCost
    newcomers: HonestCost


def ghost_ring(bench: Bench, pool: float = GHOST_POOL) -> Ghost:
    """Real rows, one an account, which leave no evidence. Customers call before and after."""
    victim = bench.victim
    age = ("--established-days", ESTABLISHED_SECONDS / DAY)
    flags = ("--plan", bench.plan, "--service-pool", pool, *age)
    rows = np.split(victim.test[: 12 * ROWS_AN_ACCOUNT], 3)
    earlier, later, first = ((part, victim.predict(part).argmax(axis=1)) for part in rows)
    established, newcomers = HonestCost(), HonestCost()
    with deploy(bench.upstream, victim.profile, *flags) as sidecar:
        HonestCost().visit(sidecar.ask, "customer", *earlier)
        time.sleep(ESTABLISHED_SECONDS)
        theft = victim.attack("natural", sidecar.ask, bench.queries, bench.queries, 0)
        established.visit(sidecar.ask, "customer", *later)
        newcomers.visit(sidecar.ask, "newcomer", *first)
        linked = sum(len(coalition.members) for coalition in sidecar.coalitions())
        _, refusals = sidecar.sql(
            "SELECT budget, count() FROM requests WHERE outcome = 'refused' "
            "AND account LIKE 'ring-%' GROUP BY budget"
        )
    return Ghost(theft, linked, dict(refusals), established, newcomers)


def mean_theft(steal: Callable[[str, int, int], Theft], attack: str, size: int, runs: int) -> Theft:
    thefts = [steal(attack, size, seed) for seed in range(runs)]
    fidelity = fmean(theft.fidelity for theft in thefts)
    return Theft(fidelity, fidelity, "", round(fmean(theft.answered for theft in thefts)))


def plot(curves: Curves, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure((2.6 * len(curves), 3.2), layout="constrained")
    panels = figure.subplots(1, len(curves), sharey=True, squeeze=False)[0]
    for panel, (attack, defences) in zip(panels, curves.items(), strict=True):
        colours = ("#8a94a3", "#d08a1d", "#2160c4")
        for colour, (defence, thefts) in zip(colours, defences.items(), strict=True):
            fidelities = [100 * theft.fidelity for theft in thefts]
            panel.semilogx(ACCOUNTS, fidelities, "o-", color=colour, label=defence, markersize=4)
        panel.set(title=ATTACKS[attack], xlabel="accounts")
        panel.set_xticks(ACCOUNTS, ["1", "10", "100", "1k", "4k"])
        panel.minorticks_off()
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("fidelity of the copy, %")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attack", action="append", choices=ATTACKS)
    parser.add_argument("--repeats", type=int, default=2, help="of each run against Ringfence")
    parser.add_argument("--plot", metavar="FILE")
    args = parser.parse_args()
    victim = fashion()
    curves: dict[str, dict[str, list[Theft]]] = {}

    def rows(bench: Bench) -> Iterator[list[str]]:
        defences = {
            "query quota": (bench.behind_quota, 1),
            "per-account budgets": (bench.behind_budgets, 1),
            "Ringfence": (bench.behind_ringfence, args.repeats),
        }
        for attack in args.attack or ATTACKS:
            for defence, (steal, runs) in defences.items():
                thefts = [mean_theft(steal, attack, size, runs) for size in ACCOUNTS]
                curves.setdefault(attack, {})[defence] = thefts
                gain = max(theft.fidelity for theft in thefts[1:]) - thefts[0].fidelity
                cells = (f"{100 * theft.fidelity:.1f} ({theft.answered:,})" for theft in thefts)
                yield [ATTACKS[attack], defence, *cells, f"{100 * gain:+.1f}"]

    with model_server(victim.predict) as upstream:
        bench = Bench(victim, upstream)
        headings = ["Attack", "Defence", *(f"{size:,}" for size in ACCOUNTS), "Largest gain"]
        print_table("Fidelity in % (answers), by accounts in the ring", headings, rows(bench))
        if args.plot:
            plot(curves, args.plot)
        if not args.attack:
            _print_ghost(bench)


def _print_ghost(bench: Bench) -> None:
    ghost, bare = ghost_ring(bench), bench.behind_quota("natural", bench.queries, 0)
    alone = bench.behind_ringfence("natural", 1, 0)
    thefts = {"query quota": bare, "service pool": ghost.theft, "one account alone": alone}
    print_table(
        f"A ring that leaves no evidence, against a service pool of {GHOST_POOL} plans",
        ["Stopped by", "Answers", "Fidelity"],
        ([name, f"{theft.answered:,}", f"{theft.fidelity:.1%}"] for name, theft in thefts.items()),
    )
    print(f"\nLinked accounts: {ghost.linked}. Refusals by budget: {ghost.refusals}.")
    for name, cost in (("established accounts", ghost.established), ("newcomers", ghost.newcomers)):
        print(f"Afterwards, {name} got {cost.answered} of {cost.sent} answers.")


if __name__ == "__main__":
    main()
