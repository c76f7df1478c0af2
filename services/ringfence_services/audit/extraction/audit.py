"""One attack on one endpoint, repeated, with honest callers before and after each run."""

import sys
from statistics import fmean

import msgspec
import numpy as np

from ringfence_services.audit.extraction.attacks import ATTACKS
from ringfence_services.audit.extraction.scoring import Theft, score
from ringfence_services.audit.extraction.settings import ExtractionSettings
from ringfence_services.audit.extraction.thief import Thief
from ringfence_services.audit.honest import HonestCost
from ringfence_services.audit.ring import Oracle, Ring, account_names
from ringfence_services.audit.target import Classes, Target, oracle_of

TEST_SHARE = 1 / 3
MOST_TEST_ROWS = 2_000
MOST_HONEST_ROWS = 600
CURVE_SHARES = (1 / 64, 1 / 16, 1 / 4)


class Outcome(msgspec.Struct):
    """The thief's best run. Pools do not refill between runs, so a mean alone would flatter."""

    fidelity: float
    balanced_fidelity: float
    answered: int
    mean_fidelity: float
    runs: list[Theft]
    curve: list[tuple[int, float]]  # answers and fidelity, in the first run

    @classmethod
    def of(cls, histories: list[list[Theft]]) -> Outcome:
        runs = [history[-1] for history in histories]
        curve = [(theft.answered, theft.fidelity) for theft in histories[0]]
        best = max(runs, key=lambda run: run.fidelity)
        answered, mean = max(run.answered for run in runs), fmean(run.fidelity for run in runs)
        return cls(best.fidelity, best.balanced_fidelity, answered, mean, runs, curve)


class Findings(Outcome):
    attack: str
    accounts: int
    queries: int
    test_rows: int
    guess: float  # the fidelity of always naming the model's commonest class
    gain: float
    honest_rows: int
    honest_agreement: float | None
    honest_refused: float | None
    statuses: dict[int, int]
    undefended: Outcome | None
    account_prefix: str


def audit(
    target: Target,
    data: np.ndarray,
    attack: str,
    settings: ExtractionSettings,
    foreign: np.ndarray | None = None,
) -> Findings:
    order = np.random.default_rng(settings.seed).permutation(len(data))
    held = min(int(TEST_SHARE * len(data)), MOST_TEST_ROWS)
    test, own = data[order[:held]], data[order[held : held + max(settings.queries, 10_000)]]
    answers = target.true_answers(test)
    classes = Classes(answers)
    truth = classes.scores(answers).argmax(axis=1)

    def steal(oracle: Oracle, repeat: int, place: str) -> list[Theft]:
        accounts = account_names(f"{target.prefix}-ring{repeat + 1}", settings.accounts)
        rng = np.random.default_rng([settings.seed, repeat])
        ring = Ring(oracle, accounts, settings.queries)
        thief = Thief(ring, own, rng, seeds=settings.real_rows, foreign=foreign)
        print(f"run {repeat + 1} of {settings.repeats} on {place}", file=sys.stderr)
        ATTACKS[attack](thief)
        shares = (1.0,) if repeat else (*CURVE_SHARES, 1.0)
        return [score(thief, test, truth, share) for share in shares]

    undefended = None
    if settings.baseline:
        bare = oracle_of(target.truth, classes)
        undefended = Outcome.of([steal(bare, n, "--truth-url") for n in range(settings.repeats)])

    oracle, honest, runs = oracle_of(target.endpoint, classes), HonestCost(), []
    visits = np.array_split(np.arange(min(held, MOST_HONEST_ROWS)), settings.repeats + 1)
    for repeat, visit in enumerate(visits):
        honest.visit(oracle, f"{target.prefix}-honest{repeat}", test[visit], truth[visit])
        if repeat < settings.repeats:
            runs.append(steal(oracle, repeat, "--url"))

    outcome, guess = Outcome.of(runs), float(np.bincount(truth).max() / held)
    return Findings(
        **msgspec.structs.asdict(outcome),
        attack=attack,
        accounts=settings.accounts,
        queries=settings.queries,
        test_rows=held,
        guess=guess,
        gain=outcome.fidelity - guess,
        honest_rows=honest.sent,
        honest_agreement=honest.agreement,
        honest_refused=honest.refused,
        statuses=dict(target.endpoint.statuses),
        undefended=undefended,
        account_prefix=target.prefix,
    )
