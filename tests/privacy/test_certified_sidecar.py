"""The certified protections behind a real sidecar."""

import itertools

import numpy as np
import pytest
import requests

from benchmarks.canaries import faults
from benchmarks.canaries.attack import audit_shards
from ringfence.privacy.certificate import Certificate
from ringfence.privacy.empirical import lower_bound
from ringfence.privacy.head import Head
from ringfence.profile import Profile
from ringfence_schemas.errors import InputError
from ringfence_services.demo.model_server import model_server
from ringfence_services.launch import launch_sidecar
from tests.support.digits import digits

ROWS, LABELS = digits().rows, digits().labels


@pytest.fixture
def serve(tmp_path):
    (tmp_path / "profile").write_bytes(Profile.fit(digits().reference).to_bytes())
    return lambda upstream, *flags: launch_sidecar(
        tmp_path / "data", "--upstream", upstream, "--reference", tmp_path / "profile", *flags
    )


def infer(sidecar, route, account, rows):
    tensor = {"name": "x", "datatype": "FP64", "shape": rows.shape, "data": rows.ravel().tolist()}
    url = f"{sidecar.url}/v2/models/{route}/infer"
    return requests.post(url, json={"inputs": [tensor]}, headers={"X-Account-Id": account})


def admin(sidecar, path, **body):
    url, headers = f"{sidecar.admin_url}/api/{path}", {"Authorization": f"Bearer {sidecar.token}"}
    response = requests.request("POST" if body else "GET", url, json=body or None, headers=headers)
    assert response.ok, response.text
    return response


def test_the_lifetime_cap_holds_across_accounts_restarts_and_versions(serve):
    flags = ["--shards", 40, "--epsilon", 8, "--dataset", "d", "--service-reserve", 0]
    flags += ["--output", "probabilities=probabilities:10", "--min-noise", 0.15]
    allowed = int((1.66603 * 40 / 2**0.5) ** 2 * 0.15**2)  # noise is 0.15 throughout
    accounts = itertools.count()

    def answers(sidecar, route, tries, account=None):
        statuses = [
            infer(sidecar, route, account or f"a{at}", ROWS[at : at + 1]).status_code
            for at in itertools.islice(accounts, tries)
        ]
        assert set(statuses) <= {200, 429}
        return statuses.count(200)

    with model_server(lambda rows: np.ones((len(rows), 40, 10))) as upstream:
        with serve(upstream, "--model", "first", *flags) as sidecar:
            total = answers(sidecar, "first", 10)
        with serve(upstream, "--model", "first", *flags) as sidecar:
            total += answers(sidecar, "first/versions/2", 10)  # which the upstream fails
            assert total == 20
            sidecar.process.kill()
        with serve(upstream, "--model", "second", *flags) as sidecar:
            total += answers(sidecar, "second", allowed)
            assert allowed / 2 < total <= allowed
            admin(sidecar, "commands", action="exempt", accounts=["vip"], operator="o", reason="r")
            assert answers(sidecar, "second", 3, "vip") == 0
        with (
            pytest.raises(InputError, match=r"data set|cap"),
            serve(upstream, "--model", "third", *flags, "--epsilon", 9),
        ):
            pass


def test_a_head_is_served_and_its_certificate_shown(serve, tmp_path):
    certificate = Certificate.plan("digits", 8, 1e-5, 600)
    head = Head.fit((ROWS[:600], LABELS[:600]), (digits().reference, None), range(10), certificate)
    (tmp_path / "head").write_bytes(head.to_bytes())
    flags = "--model", "m", "--head", tmp_path / "head"
    with model_server(lambda rows: rows, "features") as upstream:
        with serve(upstream, *flags) as sidecar:
            (output,) = infer(sidecar, "m", "ann", ROWS[600:]).json()["outputs"]
            predicted = np.reshape(output["data"], (-1, 10)).argmax(axis=1)
            assert np.mean(predicted == LABELS[600:]) > 0.85
            assert "(8, 1e-05)-private" in admin(sidecar, "status").text
        with pytest.raises(InputError, match="shadow"), serve(upstream, *flags, "--shadow"):
            pass


@pytest.mark.parametrize(
    ("fault", "datasets"),
    [(faults.none, 6), (faults.half_noise, 12), (faults.per_account_budget, 4)],
)
def test_canaries_refute_the_broken_mechanisms_only(tmp_path, fault, datasets):
    with faults.planted(fault, tmp_path):
        members, others, _ = audit_shards(tmp_path, 8, datasets)
    if fault is faults.none:
        assert lower_bound(members, others, confidence=0.9999).gaussian_epsilon <= 8
        assert members.mean() - others.mean() > others.std()  # the attack does work
    else:
        assert lower_bound(members, others).gaussian_epsilon > 8
