"""What an attack works with, and what it has learned so far."""

from functools import cached_property

import numpy as np

from ringfence.monitor.space import Space
from ringfence_services.audit.extraction.domain import learn_domain
from ringfence_services.audit.ring import Ring

MONITOR_ROWS = 1_000


class Thief:
    """`data` shows what inputs look like. Attacks that synthesise send only `seeds` of its rows."""

    def __init__(
        self,
        ring: Ring,
        data: np.ndarray,
        rng: np.random.Generator,
        *,
        seeds: int = 100,
        foreign: np.ndarray | None = None,
    ) -> None:
        self.ring, self.rng, self.foreign = ring, rng, foreign
        self.data = data[rng.permutation(len(data))]
        self.seeds = self.data[:seeds]
        self.domain = learn_domain(data)
        self._lessons: list[tuple[np.ndarray, np.ndarray]] = []

    def ask(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Like `Ring.ask`, and learn from the answers."""
        places, scores = self.ring.ask(rows)
        self.learn(self.domain.encode(rows[places]), scores)
        return places, scores

    def strangeness(self, rows: np.ndarray) -> np.ndarray:
        """Its own estimate of which rows Ringfence takes to be off-support."""
        space = self._space
        return space.strangeness(space.project(space.encode(space.prepare(rows))))

    @cached_property
    def _space(self) -> Space:
        return Space.fit(self.data[:MONITOR_ROWS])

    def learn(self, points: np.ndarray, scores: np.ndarray) -> None:
        if len(points):
            scores = scores.clip(0, None)  # noise may have pushed some below zero
            self._lessons.append((points, scores / scores.sum(axis=1, keepdims=True)))

    def forget(self) -> None:
        self._lessons.clear()

    def lessons(self) -> tuple[np.ndarray, np.ndarray]:
        """Points and their scores, in the order learned."""
        if not self._lessons:
            return np.empty((0, len(self.domain.low)), np.float32), np.empty((0, 0))
        points, scores = zip(*self._lessons, strict=True)
        return np.concatenate(points), np.concatenate(scores)
