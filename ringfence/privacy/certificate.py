"""What a private last layer promises, and the arithmetic that backs it."""

import math
from typing import Any

import msgspec

from ringfence.privacy.accountant import compose, epsilon_for, mu_for
from ringfence_schemas.errors import InputError

# Logits get noise of this size whatever the data: less regularisation would only add to it.
WEIGHT_NOISE = 0.1
TOLERANCE_SHARE = 0.002  # of the sensitivity, spent on stopping short of the exact minimum


class Certificate(msgspec.Struct, frozen=True, kw_only=True):
    dataset: str
    epsilon: float
    delta: float
    rows: int  # n: declared, never counted
    regularisation: float  # λ
    tolerance: float  # g: the mean objective's gradient is at most this long
    noise: float  # s
    earlier: tuple[float, ...] = ()  # the μ of each earlier fit on the data set

    @classmethod
    def plan(
        cls, dataset: str, epsilon: float, delta: float, rows: int, earlier: tuple[float, ...] = ()
    ) -> Certificate:
        """Everything is settled here, before any private row is read."""
        sensitivity = WEIGHT_NOISE * mu_for(epsilon, delta) * (1 - 1e-9)
        regularisation = math.sqrt(2) / (rows * sensitivity * (1 - TOLERANCE_SHARE))
        return cls(
            dataset=dataset,
            epsilon=epsilon,
            delta=delta,
            rows=rows,
            regularisation=regularisation,
            tolerance=TOLERANCE_SHARE * sensitivity * regularisation / 2,
            noise=WEIGHT_NOISE,
            earlier=earlier,
        )

    @property
    def sensitivity(self) -> float:
        """Δ = √2/(nλ) + 2g/λ."""
        return (math.sqrt(2) / self.rows + 2 * self.tolerance) / self.regularisation

    @property
    def mu(self) -> float:
        return self.sensitivity / self.noise

    @property
    def total_epsilon(self) -> float:
        """For someone who sees this fit and every earlier one."""
        if not self.earlier:
            return self.epsilon
        return epsilon_for(compose([*self.earlier, self.mu]), self.delta)

    def check(self) -> None:
        numbers = self.epsilon, self.rows, self.regularisation, self.tolerance, self.noise
        sound = all(0 < number < math.inf for number in numbers) and 0 < self.delta < 1
        if not (sound and epsilon_for(self.mu, self.delta) <= self.epsilon):
            raise InputError("the certificate's noise is too small for the ε that it states")

    def summary(self) -> dict[str, Any]:
        return {
            "dataset": self.dataset,
            "epsilon": self.epsilon,
            "delta": self.delta,
            "sensitivity": self.sensitivity,
            "noise": self.noise,
            "mu": self.mu,
            "declared_rows": self.rows,
            "regularisation": self.regularisation,
            "tolerance": self.tolerance,
            "fits": len(self.earlier) + 1,
            "total_epsilon": self.total_epsilon,
        }


class Fits(msgspec.Struct, frozen=True):
    """Every fit on one data set. They compose, whether or not their files still exist."""

    mus: tuple[float, ...] = ()
    cap: float = math.inf  # on the composed μ; it can be lowered, never raised

    def adding(self, certificate: Certificate, lifetime_epsilon: float = 0) -> Fits:
        asked = mu_for(lifetime_epsilon, certificate.delta) if lifetime_epsilon else math.inf
        fits = Fits((*self.mus, certificate.mu), min(self.cap, asked))
        if compose(fits.mus) > fits.cap:
            raise InputError(
                f"this fit would bring data set {certificate.dataset} to ε = "
                f"{certificate.total_epsilon:.3g}, past its lifetime ε of "
                f"{epsilon_for(fits.cap, certificate.delta):.3g}"
            )
        return fits
