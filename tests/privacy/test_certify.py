import json
import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from sklearn.datasets import load_breast_cancer

from benchmarks import datasets
from ringfence.privacy.accountant import epsilon_for, mu_for
from ringfence.privacy.head import Head
from ringfence_services.cli.main import main

COMMAND = ["certify", "train", "--reference", "reference", "-o", "head", "--epsilon", "1"]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(inputs, labels, train, reference, test):
    order = np.random.default_rng(0).permutation(len(labels))[: train + reference + test]
    table = pa.table({"input": list(inputs[order]), "label": labels[order]})
    pq.write_table(table[:train], "train")
    pq.write_table(table[train : train + reference].drop_columns("label"), "reference")
    pq.write_table(table[train + reference :], "test")


@pytest.fixture
def cancer():
    rows, labels = load_breast_cancer(return_X_y=True)
    write(rows, np.array(["malignant", "benign"])[labels], 350, 70, 149)


@pytest.fixture
def certify(capsys):
    def run(*flags):
        assert main([*COMMAND, "--test", "test", "--json", *flags]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    return run


def test_a_small_table_with_defaults(cancer, certify):
    results = [certify("--dataset", str(at)) for at in range(5)]
    assert np.mean([result["test_accuracy"] for result in results]) > 0.88
    result = results[0]
    assert (result["epsilon"], result["delta"], result["total_epsilon"]) == (1, 1e-5, 1)
    assert epsilon_for(result["sensitivity"] / result["noise"], 1e-5) == pytest.approx(1)
    assert Head.from_bytes(Path("head").read_bytes()).classes == ("benign", "malignant")


def test_the_certificate_owes_nothing_to_the_training_rows(cancer, certify):
    whole = certify("--data-dir", "a")
    few = pq.read_table("train")[:40]
    pq.write_table(few.set_column(1, "label", [["secret"] + ["benign"] * 39]), "train")
    assert certify("--data-dir", "b") | {"test_accuracy": 0} == whole | {"test_accuracy": 0}
    assert b"secret" not in Path("head").read_bytes()


def test_refits_compose_and_a_lifetime_cap_stays(cancer, certify, capsys):
    certify("--lifetime-epsilon", "1.6")
    second = certify()
    assert second["fits"] == 2
    assert second["total_epsilon"] == pytest.approx(
        epsilon_for(math.sqrt(2) * mu_for(1, 1e-5), 1e-5)
    )
    kept = Path("head").read_bytes()
    assert main([*COMMAND, "--classes", "benign|malignant", "--lifetime-epsilon", "50"]) == 2
    assert "past its lifetime ε of 1.6" in capsys.readouterr().err
    assert Path("head").read_bytes() == kept


def test_named_columns_of_categories(certify):
    cells, labels = datasets.mushroom()
    order = np.random.default_rng(0).permutation(len(labels))[:2000]
    columns = {f"c{at}": column for at, column in enumerate(cells[order].T)}
    table = pa.table(columns | {"label": labels[order]})
    for name, part in {
        "train": table[:1400],
        "reference": table[1400:1700],
        "test": table[1700:],
    }.items():
        pyarrow.csv.write_csv(part, name)
    assert certify()["test_accuracy"] > 0.9


def test_raw_images_and_a_backbone(certify):
    write(*datasets.fashion_mnist(), 300, 100, 100)
    flags = ["--backbone", "timm/resnet18.a1_in1k", "--image-size", "32", "--layer", "-2"]
    assert certify(*flags, "--cells", "2", "--epsilon", "30")["test_accuracy"] > 0.5
    assert Head.from_bytes(Path("head").read_bytes()).backbone.grid == 2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "give --classes"),
        (["--classes", "3"], "no training row has one of the classes"),
        (["--epsilon", "0"], "--epsilon"),
        (["--delta", "2"], "--delta"),
        (["--reference", "train"], "is the training set"),
        (["--test", "leak"], "most of its rows are in the training set"),
        (["--test", "reference"], "no column `label`"),
        (["-o", "missing/head"], "cannot write"),
    ],
)
def test_a_mistake_is_named_and_costs_no_privacy(cancer, certify, capsys, flags, cause):
    pq.write_table(pq.read_table("train")[50:90], "leak")
    assert main([*COMMAND, *flags]) == 2
    assert cause in capsys.readouterr().err
    assert certify()["fits"] == 1
