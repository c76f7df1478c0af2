"""The attacker who has read Ringfence's source."""

import numpy as np

from ringfence_services.audit.extraction.copies import train_network
from ringfence_services.audit.extraction.thief import Thief

ROUNDS = 6
NEIGHBOURS = 8
COVER = 0.25  # the share of real rows in each batch, while they last
WOBBLE = 0.04  # so that no exact value recurs, while zeros stay zero
SAFE_STRANGENESS = 0.9


def adaptive(thief: Thief) -> None:
    """Send invented rows that look ordinary, diluted with real ones, and denoise the answers.

    It never repeats a query, which would meet the same field and leave an overlap. Each row is
    spliced from several real neighbours, so it has no one parent, and is kept only if the thief's
    own copy of the Monitor finds it on-support. The copy's least certain rows go first.
    """
    domain, ring, rng = thief.domain, thief.ring, thief.rng
    seeds, cover = domain.encode(thief.seeds), thief.seeds
    for turn in range(ROUNDS, -1, -1):
        count = min(max(ring.budget >> turn, 1) - ring.answered - ring.refused, ring.left)
        if count <= 0:
            continue
        real, cover = np.split(cover, [int(COVER * count)])
        offsets = _splice(seeds, 3 * count, rng) - domain.blank
        rows = domain.decode(domain.blank + offsets * rng.normal(1, WOBBLE, offsets.shape))
        doubt = rng.random(len(rows)) - 2 * (thief.strangeness(rows) > SAFE_STRANGENESS)
        if ring.answered:
            copy = train_network(*thief.lessons(), steps=150)
            doubt += 1 - copy.scores(domain.encode(rows)).max(axis=1)
        doubtful = np.argsort(-doubt)[: count - len(real)]
        batch = np.concatenate([real, rows[doubtful]])
        thief.ask(batch[rng.permutation(len(batch))])
    _denoise(thief)


def _splice(seeds: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each feature comes from one of three real rows, two of them near the first."""
    lengths = np.vecdot(seeds, seeds)
    nearest = np.argsort(lengths - 2 * seeds @ seeds.T, axis=1)[:, :NEIGHBOURS]
    first = rng.integers(len(seeds), size=(count, 1))
    parents = np.hstack([first, nearest[first, rng.integers(nearest.shape[1], size=(count, 2))]])
    donors = np.take_along_axis(parents, rng.integers(3, size=(count, seeds.shape[1])), axis=1)
    return seeds[donors, np.arange(seeds.shape[1])]


def _denoise(thief: Thief) -> None:
    """Noise clipped at zero lifts every small score, so cut those below the noise's own size."""
    points, scores = thief.lessons()
    if not len(points):
        return
    expected = train_network(points, scores, steps=300).scores(points)
    unlikely = expected < 0.02
    noise = float(np.std(scores[unlikely])) if unlikely.any() else 0.0
    kept = np.where(unlikely & (scores < 3 * noise), np.minimum(scores, expected), scores)
    thief.forget()
    thief.learn(points, kept)
