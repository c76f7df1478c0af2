import json

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.experiments import membership
from ringfence_services.audit.membership.scoring import judge
from ringfence_services.cli.main import main
from ringfence_services.demo.model_server import model_server


def test_scores_are_judged_against_an_independent_count():
    member = np.arange(4_000) < 2_000
    scores = np.random.default_rng(0).normal(size=4_000) + member
    run = judge(scores, member, 1e-5, 0.95)
    assert run.auc == pytest.approx((scores[member, None] > scores[~member]).mean())
    assert run.tpr_at_1_percent == (scores[member] > np.sort(scores[~member])[-21]).mean()
    assert 0.5 < run.epsilon < 4.4  # a shift of one deviation is (4.38, 1e-5)-private


def test_refused_records_and_rates_too_rare_to_see_are_not_guessed_at():
    run = judge(np.full(200, np.nan), np.arange(200) < 100, 1e-5, 0.95)
    assert (run.auc, run.epsilon, run.answered, run.tpr_at_01_percent) == (0.5, 0, 0, None)


@pytest.fixture
def audit(tmp_path, capsys):
    """Audits a model that has memorised random labels, which are words."""
    rng, names = np.random.default_rng(0), np.array(["ham", "spam", "junk"])
    rows, labels = rng.normal(size=(300, 4)).round(3), names[rng.integers(3, size=300)]
    model = KNeighborsClassifier(9, weights="distance").fit(rows[:100], labels[:100])

    def audit(*flags, header="a,b,c,d,label", others=slice(100, 300)):
        for name, part, top in ("in", slice(100), "a,b,c,d,label"), ("out", others, header):
            lines = [",".join(map(str, line)) for line in np.c_[rows[part], labels[part]]]
            (tmp_path / f"{name}.csv").write_text("\n".join([top, *lines, ""]))
        files = ["--members", f"{tmp_path}/in.csv", "--others", f"{tmp_path}/out.csv"]
        with model_server(model.predict_proba) as url:
            status = main(["audit", "membership", "--url", url + membership.ROUTE, *files, *flags])
        return status, *capsys.readouterr()

    return audit


def test_both_attacks_expose_a_model_that_memorises(audit, tmp_path):
    status, out, _ = audit("--json", "--html", f"{tmp_path}/report.html")
    attacks = json.loads(out)["attacks"]
    assert status == 0
    assert attacks["confidence"]["auc"] > 0.95 < attacks["shadow"]["auc"]
    assert "<svg" in (tmp_path / "report.html").read_text()
    assert "confidence, your endpoint" in audit("--attack", "confidence")[1]


@pytest.mark.parametrize(
    ("flags", "files", "cause"),
    [
        ([], {"header": "a,b,c,e,label"}, "same columns"),
        ([], {"others": slice(100, 125)}, "40 others"),
        ([], {"others": slice(20, 120)}, "and so are members"),
        (["--attack", "neighbourhood"], {}, "files of texts"),
    ],
)
def test_unsuitable_files_are_named(audit, flags, files, cause):
    status, _, err = audit(*flags, **files)
    assert status == 2
    assert cause in err


def test_a_head_hides_members_that_black_box_noise_does_not(tmp_path):
    black_box, head = membership.classifier(tmp_path, records=300).values()
    assert black_box["undefended"]["confidence"]["auc"] > 0.7 < black_box["auc"]
    assert head["auc"] < 0.6
    assert head["epsilon"] <= 1


def test_the_neighbourhood_attack_works_until_the_sidecar_keeps_scores_back(tmp_path):
    findings = membership.language_model(tmp_path, records=20, neighbours=2, epochs=3)
    assert findings["undefended"]["neighbourhood"]["auc"] > 0.7
    assert findings["attacks"]["neighbourhood"]["answered"] == 0
    assert list(findings["statuses"]) == ["400"]
