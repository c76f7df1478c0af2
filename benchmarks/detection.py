"""How well and how early rings are linked. Each part prints a Markdown table."""

import argparse
from functools import partial
from itertools import product

from tqdm import tqdm

from benchmarks.peers import PEERS
from benchmarks.traffic import simulate, world_of
from benchmarks.traffic.further import FURTHER
from benchmarks.traffic.honest import add_honest
from benchmarks.traffic.live import add_burst
from benchmarks.traffic.lookalikes import add_editors, add_fans, add_segments
from benchmarks.traffic.rings import RINGS, add_framers, derived, human, uniform
from benchmarks.traffic.scoring import link, score, score_linker
from benchmarks.traffic.unseen import UNSEEN
from benchmarks.traffic.world import DAY
from ringfence.profile import Profile
from ringfence_services.scan.warmup import fair_sample

# source -> honest accounts, about as many as it has distinct rows for
POPULATIONS = {
    "fashion": 1_000,
    "letter": 400,
    "ratings": 1_500,
    "customers": 1_500,
    "magic": 400,
    "reviews": 100,
}
# Few accounts with many queries each: what PRADA and FDINet were designed for.
BUSY = {"busy derived": (5, 300, derived, human), "busy uniform": (5, 300, uniform, human)}


def _run(log, profile=None):
    return score_linker(log, link(log, profile)[0])


def _print(scores):
    """One column a score: each ring's recall and median delay, then the honest accounts linked."""
    rings = [
        name
        for name in (*RINGS, *BUSY, *FURTHER, *UNSEEN, "framers")
        if any(name in s.rings for s in scores.values())
    ]
    rows = [["", *scores], ["---"] * (len(scores) + 1)]
    for ring in rings:
        catches = (one.rings.get(ring) for one in scores.values())
        rows.append([ring, *(_cell(catch) if catch else "" for catch in catches)])
    rows.append(["honest linked", *(f"{s.wronged:,} of {s.honest:,}" for s in scores.values())])
    print("\n".join(f"| {' | '.join(row)} |" for row in rows), end="\n\n")


def _cell(catch):
    return f"{catch.recall:.0%}" + (f" after {catch.delay:g}" if catch.recall > 0.5 else "")


def peers(seed):
    """A peer groups nobody, so it is credited with every account that it flags."""
    log = simulate("fashion", POPULATIONS["fashion"], RINGS | BUSY, seed)
    scores = {"Ringfence": _run(log)}
    for name, peer in tqdm(PEERS.items(), leave=False):
        flagged = peer(log.reference, log.reference_classes).scan(log.account, log.inputs)
        scores[name] = score(log, [{account: log.ts[at] for account, at in flagged.items()}])
    return scores


def data(seed, rings=RINGS):
    sources = tqdm(POPULATIONS.items(), leave=False)
    return {name: _run(simulate(name, honest, rings, seed)) for name, honest in sources}


def shares(seed):
    attackers = sum(ring[0] for ring in RINGS.values())
    cases = [("ratings", 0.01), *product(("ratings", "fashion"), (0.5, 0.8))]
    return {
        f"{share:.0%}, {source}": _run(
            simulate(source, round(attackers * (1 - share) / share), seed=seed, median=6)
        )
        for source, share in tqdm(cases, leave=False)
    }


def crowd(seed):
    return {"ratings": _run(simulate("ratings", 100_000, seed=seed, median=6))}


def conditions(seed):
    """On images: a small reference, none at all, a shift for everyone, and a framed victim."""
    simulated = partial(simulate, "fashion", 600, seed=seed)
    log = simulated()
    sample = fair_sample(log.account)
    own = Profile.fit(log.inputs[sample], robust=True, accounts=log.account[sample])
    world = world_of("fashion", seed)
    add_honest(world, 600)
    add_framers(world, 40, 0.02)
    return {
        "300 reference rows": _run(simulated(reference=300)),
        "no reference": _run(log, own),
        "seasonal shift": _run(simulated(season=3.5 * DAY)),
        "framed victim": _run(world.log()),
    }


def live(seed):
    """100 accounts take turns for 3 seconds, among 30 honest ones at the same address."""
    scores = {}
    for source in tqdm(("fashion", "optdigits", "letter", "customers", "reviews"), leave=False):
        profile, runs = None, []
        for name in ("flood", "exact flood", "derived", "boundary", "uniform", "foreign"):
            world = world_of(source, seed, reference=1_000)
            profile = profile or Profile.fit(world.reference)
            add_burst(world, "honest", world.real(900), 30, seconds=3)
            add_burst(world, name, RINGS[name][2](world, 2_000), 100, seconds=3)
            runs.append(_run(world.log(), profile))
        rings = {name: catch for run in runs for name, catch in run.rings.items()}
        wronged, honest = sum(run.wronged for run in runs), sum(run.honest for run in runs)
        scores[source] = runs[0]._replace(rings=rings, wronged=wronged, honest=honest)
    return scores


def lookalikes(seed):
    """No rings. Editors and fans are each a fifth of the accounts; in segments, everyone is."""
    scores = {}
    for source, honest in tqdm(POPULATIONS.items(), leave=False):
        world = world_of(source, seed)
        add_honest(world, honest * 3 // 5)
        add_editors(world, honest // 5)
        add_fans(world, honest // 5)
        scores[source] = _run(world.log())
    for source in ("letter", "ratings", "customers", "magic"):
        world = world_of(source, seed)
        add_segments(world, 20 * POPULATIONS[source], (-1, -2))
        scores[f"{source}, in segments"] = _run(world.log())
    return scores


PARTS = {
    "peers": peers,
    "data": data,
    "further": partial(data, rings=FURTHER),
    "unseen": partial(data, rings=UNSEEN),
    "shares": shares,
    "crowd": crowd,
    "conditions": conditions,
    "live": live,
    "lookalikes": lookalikes,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, default="peers")
    parser.add_argument("--seed", type=int, default=300, help="tuning used seeds up to 200")
    args = parser.parse_args()
    _print(PARTS[args.part](args.seed))


if __name__ == "__main__":
    main()
