"""The embedded sidecar as a process, through its ports."""

import json
import resource
import threading
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest
import requests

from ringfence_schemas.errors import InputError
from ringfence_services.demo.model_server import model_server
from tests.support.digits import digits

ROWS = digits().rows


def infer(sidecar, account, rows, session=requests):
    rows = np.atleast_2d(rows)
    tensor = {"name": "x", "datatype": "FP64", "shape": rows.shape, "data": rows.ravel().tolist()}
    return session.post(
        f"{sidecar.url}/v2/models/m/infer",
        json={"inputs": [tensor]},
        headers={"X-Account-Id": account},
        timeout=60,
    )


def scores(response):
    assert response.status_code == 200, response.text
    (output,) = response.json()["outputs"]
    return np.reshape(output["data"], output["shape"])


def sql(sidecar, query):
    headers = {"Authorization": f"Bearer {sidecar.token}"}
    response = requests.post(f"{sidecar.admin_url}/api/sql", json={"query": query}, headers=headers)
    assert response.status_code == 200, response.text
    return response.json()["rows"]


def kill(sidecar):
    for child in psutil.Process(sidecar.process.pid).children():
        child.kill()
    sidecar.process.kill()
    sidecar.process.wait()


def exhaust(sidecar, account):
    """Returns how many rows the account got before its first 429."""
    with requests.Session() as session:
        for count, row in enumerate(ROWS):
            response = infer(sidecar, account, row, session)
            if response.status_code != 200:
                assert response.status_code == 429
                assert int(response.headers["Retry-After"]) > 0
                return count
    raise AssertionError("the plan never ran out")


def test_an_account_past_its_plan_stays_refused_after_a_kill_and_after_a_stop(serve):
    with serve("--plan", 50) as sidecar:
        assert 50 <= exhaust(sidecar, "greedy") <= 100
        assert infer(sidecar, "other", ROWS[:51]).status_code == 413
        kill(sidecar)
    for boot in range(2):
        with serve("--plan", 50) as sidecar:
            assert infer(sidecar, "greedy", ROWS[-1]).status_code == 429
            assert infer(sidecar, "other", ROWS[-2 - boot]).status_code == 200
        assert sidecar.process.returncode == 0
    assert all(json.loads(line)["level"] != "error" for line in sidecar.log.splitlines())


def test_noise_rises_with_spending_and_is_stated_only_in_steps(serve):
    with serve("--plan", 60) as sidecar, requests.Session() as session:
        stated = [infer(sidecar, "a", row, session).headers["Ringfence-Noise"] for row in ROWS[:58]]
    assert stated[0] == "0.01"
    assert 2 < len(set(stated)) <= 5
    assert set(stated) <= {"0.01", "0.015", "0.02", "0.03", "0.05"}


def test_a_kill_under_load_loses_no_answer_and_doubles_none(serve):
    received = []

    def client(sidecar, number):
        with requests.Session() as session, suppress(requests.RequestException):
            for row in ROWS[number::4]:
                response = infer(sidecar, f"a{number}", row, session)
                scores(response)
                received.append(response.headers["Ringfence-Request-Id"])

    for target in (60, 200):
        with serve() as sidecar:
            clients = [threading.Thread(target=client, args=(sidecar, n)) for n in range(4)]
            for thread in clients:
                thread.start()
            while len(received) < target and any(thread.is_alive() for thread in clients):
                time.sleep(0.005)
            kill(sidecar)
            for thread in clients:
                thread.join()
    with serve() as sidecar:
        recorded = [row[0] for row in sql(sidecar, "SELECT id FROM requests")]
    assert len(received) >= 200
    assert set(received) <= set(recorded)
    assert len(set(recorded)) == len(recorded) <= len(received) + 8


def test_repeats_and_failures_are_free_and_the_history_shows_every_request(serve):
    def flaky(rows):
        return digits().model.predict_proba(rows) * (np.nan if len(rows) == 10 else 1)

    with model_server(flaky) as url, serve("--upstream", url, "--plan", 10) as sidecar:
        assert infer(sidecar, "a", ROWS[:10]).status_code == 502
        assert infer(sidecar, "a", ROWS[0, :5]).status_code == 400
        first = infer(sidecar, "a", ROWS[:9])
        assert (scores(infer(sidecar, "a", ROWS[:9])) == scores(first)).all()
        assert (scores(infer(sidecar, "b", ROWS[:9])) != scores(first)).any()
        assert infer(sidecar, "a", ROWS[9]).status_code == 200
        outcomes = sql(sidecar, "SELECT outcome FROM requests WHERE account = 'a' ORDER BY ts")
        assert outcomes == [["failed"], ["answered"], ["repeated"], ["answered"]]
        metrics = requests.get(f"{sidecar.admin_url}/metrics").text
        assert 'ringfence_rows_total{model="m"} 19.0' in metrics


def test_a_disk_that_takes_no_more_stops_answers_until_it_does(serve):
    with serve() as sidecar:
        scores(infer(sidecar, "a", ROWS[0]))
        process = psutil.Process(sidecar.process.pid)
        process.rlimit(resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
        assert [infer(sidecar, "a", row).status_code for row in ROWS[1:4]] == [503] * 3
        process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        scores(infer(sidecar, "a", ROWS[4]))
        kill(sidecar)
    with serve() as sidecar:
        assert sql(sidecar, "SELECT count() FROM requests WHERE outcome = 'answered'") == [[2]]


def test_the_admin_port_and_the_data_directory_are_guarded(serve):
    with serve() as sidecar:
        for path in ("healthz", "readyz", "metrics"):
            assert requests.get(f"{sidecar.admin_url}/{path}").status_code == 200
        for headers in ({}, {"Authorization": "Bearer "}, {"Authorization": "Bearer é"}):
            response = requests.post(f"{sidecar.admin_url}/api/commands", json={}, headers=headers)
            assert response.status_code == 401
        assert sidecar.data_dir.stat().st_mode & 0o077 == 0
        with pytest.raises(InputError, match="another sidecar is using"), serve():
            pass
        scores(infer(sidecar, "a", ROWS[0]))


def test_the_sidecar_stops_when_its_coordinator_dies(serve):
    with serve() as sidecar:
        (child,) = psutil.Process(sidecar.process.pid).children()
        child.kill()
        assert sidecar.process.wait(60) == 2
    assert "coordinator stopped" in sidecar.log


def test_jittered_copies_over_many_accounts_do_not_average_to_the_answer(serve):
    rng, model = np.random.default_rng(0), digits().model
    query = ROWS[model.predict_proba(ROWS).max(axis=1).argmin()]
    copies = query + rng.normal(0, 0.02, (300, 10, len(query)))
    with serve() as sidecar, requests.Session() as session:
        answers = [scores(infer(sidecar, f"a{n}", rows, session)) for n, rows in enumerate(copies)]
    answers = np.concatenate(answers)
    error = np.linalg.norm(answers.mean(axis=0) - model.predict_proba([query])[0])
    sampling_error = np.linalg.norm(answers.std(axis=0)) / np.sqrt(len(answers))
    assert error > max(0.01, 3 * sampling_error)
