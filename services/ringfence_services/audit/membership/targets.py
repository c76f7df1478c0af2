"""Runs a membership audit on a classifier's V2 route or a language model's completions route."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from ringfence_schemas.errors import InputError
from ringfence_services.audit.honest import HonestCost
from ringfence_services.audit.membership import audit
from ringfence_services.audit.membership.audit import Findings, Records
from ringfence_services.audit.membership.neighbourhood import LossEndpoint, with_neighbours
from ringfence_services.audit.membership.settings import MembershipSettings
from ringfence_services.audit.settings import EndpointSettings
from ringfence_services.audit.target import Classes, headers_of, new_prefix, open_target, oracle_of

HONEST_ROWS = 500


def audit_classifier(
    urls: tuple[str, str | None],
    files: tuple[Records, Records],
    columns: Sequence[str],
    names: Sequence[str],
    settings: MembershipSettings,
    calling: EndpointSettings,
) -> Findings:
    """The labels in `files` are still text."""
    (url, truth_url), (members, others) = urls, files
    with open_target(url, truth_url or url, calling, others.rows[:1], columns) as target:
        answers = target.true_answers(others.rows[:HONEST_ROWS])
        classes = Classes(answers)
        truth = classes.scores(answers)
        if members.labels is not None and others.labels is not None:
            places = classes.places_of(np.concatenate([members.labels, others.labels]))
            members = Records(members.rows, places[: len(members.rows)])
            others = Records(others.rows, places[len(members.rows) :])
        trial = audit.arrange(members, others, settings, spare="shadow" in names)
        attacks = audit.classifier_attacks(names, trial, truth.shape[1], settings.seed)
        oracle = oracle_of(target.endpoint, classes)
        bare = oracle_of(target.truth, classes) if truth_url else None
        honest = HonestCost()
        if truth_url:
            rows = others.rows[:HONEST_ROWS]
            honest.visit(oracle, f"{target.prefix}-honest", rows, truth.argmax(axis=1))
        findings = audit.audit(
            oracle, bare, trial.records.rows, trial.member, attacks, settings, target.prefix
        )
        findings.honest_rows, findings.honest_refused = honest.sent, honest.refused
        findings.honest_agreement = honest.agreement
        findings.statuses = dict(target.endpoint.statuses)
        return findings


def audit_language_model(
    urls: tuple[str, str | None],
    files: tuple[Records, Records],
    settings: MembershipSettings,
    calling: EndpointSettings,
) -> Findings:
    if any(records.rows.ndim != 1 for records in files):
        raise InputError("the neighbourhood attack needs files of texts")
    (url, truth_url), prefix, caller = urls, new_prefix(), calling.account_header
    trial = audit.arrange(*files, settings, spare=False)
    with (
        closing(LossEndpoint(url, account_header=caller, headers=headers_of(calling))) as endpoint,
        closing(LossEndpoint(truth_url or url, account_header=caller)) as truth,
    ):
        endpoint.model = truth.model = settings.model
        sample = trial.records.rows[:1]
        if truth_url and truth.infer(prefix, sample) is None:
            raise InputError(f"--truth-url must give scores, but answered {truth.complaint}")
        if endpoint.infer(prefix, sample) is None and endpoint.statuses.keys() & {401, 404, 405}:
            raise InputError(f"{url} answered {endpoint.complaint}")
        texts = [text or "" for text in trial.records.rows]
        queries = with_neighbours(texts, settings.mask_model, settings.neighbours, settings.seed)
        attacks = {"neighbourhood": audit.neighbourhood_attack(queries.shape[1])}
        bare = truth.infer if truth_url else None
        findings = audit.audit(
            endpoint.infer, bare, queries.ravel(), trial.member, attacks, settings, prefix
        )
        findings.statuses = dict(endpoint.statuses)
        return findings
