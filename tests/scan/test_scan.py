"""`fit` and `scan`, from the command line to what they print."""

import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ringfence_services.cli.main import main
from ringfence_services.scan.warmup import SAMPLE_ROWS, fair_sample

RING = ["\x1b[2Jwipe", "007", "a, b", *(f"ring-{n}" for n in range(37))]
START = 1_798_761_600


def ordinary(random, count):
    mixing = np.random.default_rng(0).normal(size=(24, 24))
    return (random.normal(size=(count, 24)) @ mixing).round(3)


def as_table(rows):
    kinds = np.array(["low", "mid", "high"])[np.digitize(rows[:, 0], [-2, 2])]
    return {"kind": kinds} | {f"x{i}": rows[:, i] for i in range(1, 24)}


def as_text(rows):
    words = ((rows + np.arange(24) * 100) // 2).astype(int)
    words[:, -1] = rows[:, -1] * 1000  # jitter changes this word, so that copies are not exact
    return {"input": [" ".join(f"w{word * 7919 % 10_007}" for word in row) for row in words]}


KINDS = {"numbers": lambda rows: {"input": rows.tolist()}, "table": as_table, "text": as_text}


def traffic(kind="numbers"):
    """300 honest accounts, and from the second day a ring that floods ten inputs."""
    random = np.random.default_rng(1)
    honest = ["7", *(f"user-{n}" for n in range(299))]
    flood = ordinary(random, 10)[random.integers(10, size=600)]
    rows = np.r_[ordinary(random, 3000), (flood + random.normal(0, 0.02, flood.shape)).round(3)]
    days = np.r_[random.uniform(0, 4, 3000), random.uniform(1, 4, 600)]
    columns = {
        "ts": (START * 1000 + days * 86_400_000).astype(int),
        "account": honest * 10 + RING * 15,
    }
    reference = pa.table(KINDS[kind](ordinary(random, 1500)))
    return pa.table(columns | KINDS[kind](rows)).sort_by("ts"), reference


def save(table, path):
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    elif path.suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, table.to_pylist())))
    else:
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, table.column_names)
            writer.writeheader()
            writer.writerows(table.to_pylist())
    return path


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        code = main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed

    return run


@pytest.fixture
def scan(run):
    return lambda *arguments: json.loads(run("scan", *arguments, "--json").out)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, (log, reference) = tmp_path_factory.mktemp("scan"), traffic()
    save(reference, folder / "reference.parquet")
    assert main(["fit", str(folder / "reference.parquet"), "-o", str(folder / "profile")]) == 0
    return log, save(log, folder / "log.parquet"), folder / "profile"


def links(found):
    return {m["account"]: m["linked_at"] for c in found["coalitions"] for m in c["members"]}


def assert_caught(found):
    linked = links(found).keys()
    assert len(linked & set(RING)) >= 36
    assert len(linked - set(RING)) <= 1
    assert (found["events"], found["accounts"]) == (3600, 340)


@pytest.mark.parametrize("kind", KINDS)
def test_finds_the_ring_in_each_kind_of_input(tmp_path, scan, kind):
    log, reference = traffic(kind)
    reference = save(reference, tmp_path / "reference.csv")
    assert_caught(scan(save(log, tmp_path / "log.jsonl"), "--reference", reference))


def test_format_order_and_saving_the_profile_change_nothing(tmp_path, scan, files):
    log, path, profile = files
    shuffled = log.take(np.random.default_rng(0).permutation(len(log)))
    found = scan(path, "--reference", profile.with_name("reference.parquet"))
    assert scan(save(shuffled, tmp_path / "log.csv"), "--reference", profile) == found
    assert 0 < found["coalitions"][0]["knowledge"] < found["knowledge"] < 1
    assert "overlap" in [evidence["kind"] for evidence in found["coalitions"][0]["evidence"]]


def test_later_rows_do_not_change_earlier_links(tmp_path, scan, files):
    log, path, profile = files
    half = scan(save(log[:1800], tmp_path / "half.parquet"), "--reference", profile)
    whole = links(scan(path, "--reference", profile))
    early = {account for account, at in whole.items() if at < half["last_event"]}
    assert len(early) > 10
    assert early <= links(half).keys()


def test_works_without_a_reference_and_says_how_far_it_looked(scan, files):
    found = scan(files[1])
    assert_caught(found)
    assert found["learned_until"] == found["last_event"]


def test_a_robust_fit_is_the_profile_that_scan_learns(tmp_path, run, scan, files):
    run("fit", files[1], "--robust", "-o", tmp_path / "own")
    assert scan(files[1], "--reference", tmp_path / "own")["profile"] == scan(files[1])["profile"]


def test_heavy_callers_do_not_fill_the_warm_up_sample():
    accounts = np.array(["heavy"] * 50_000 + [f"light-{n % 1000}" for n in range(9000)], object)
    sample = accounts[fair_sample(accounts)]
    assert len(sample) == SAMPLE_ROWS
    assert (sample == "heavy").sum() <= 5
    few = accounts[49_000:50_500]
    assert (few[fair_sample(few)] == "heavy").sum() == 10


def test_a_declared_organisation_is_no_coalition(tmp_path, scan, files):
    log, _, profile = files
    orgs = ["acme" if account in RING else None for account in log["account"].to_pylist()]
    path = save(log.append_column("org", [orgs]), tmp_path / "log.parquet")
    assert not links(scan(path, "--reference", profile)).keys() & set(RING)


def test_the_table_escapes_ids_and_owns_up_to_bad_rows(tmp_path, run, files, monkeypatch):
    monkeypatch.setattr("ringfence_services.scan.table.NAMED_MEMBERS", 100)
    log, _, profile = files
    path = save(log, tmp_path / "log.csv")
    path.write_bytes(path.read_bytes()[:-40])
    printed = run("scan", path, "--reference", profile, "--html", tmp_path / "report.html")
    assert "3,599 queries from 340 accounts" in printed.out
    assert "\x1b" not in printed.out
    assert r"'\x1b[2Jwipe'" in printed.out
    assert "skipped 1 of 3,600 rows" in printed.err
    assert "line 3601" in printed.err
    assert "line 3601" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_mistakes_are_named_and_destroy_nothing(tmp_path, run, files):
    log, path, profile = files
    tiny, damaged = save(log[:3], tmp_path / "tiny.csv"), tmp_path / "damaged"
    damaged.write_bytes(profile.read_bytes()[:500])
    for arguments, cause in [
        (("scan", tmp_path / "absent.csv"), "absent.csv"),
        (("scan", tiny), "--reference"),
        (("scan", path, "--reference", damaged), "not a readable Ringfence profile"),
        (("scan", path, "--html", path), "would be overwritten"),
        (("scan", path, "--html", tmp_path / "absent/report.html"), "folder"),
        (("scan", path, "--plan", "0"), "--plan"),
        (("scan", path, "--column", "when=ts"), "ROLE=NAME"),
        (("fit", tiny, "-o", tmp_path / "profile"), "at least"),
    ]:
        printed = run(*arguments, status=2)
        assert cause in printed.err
        assert not printed.out
    assert len(pq.read_table(path)) == len(log)


def test_a_reference_in_other_units_is_pointed_out(tmp_path, capsys):
    log, _ = traffic()
    save(log, tmp_path / "log.parquet")
    np.save(tmp_path / "other.npy", ordinary(np.random.default_rng(2), 1500) / 255)
    main(["scan", str(tmp_path / "log.parquet"), "--reference", str(tmp_path / "other.npy")])
    assert "most accounts differ from the reference" in capsys.readouterr().err
