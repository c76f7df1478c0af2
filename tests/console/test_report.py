import numpy as np
import pytest

from ringfence.report import CoalitionReport, Member
from ringfence_schemas.decisions import Evidence, iso
from ringfence_services.console.charts import line_chart
from ringfence_services.console.graph import MOST_ACCOUNTS
from ringfence_services.console.report import render_report
from ringfence_services.scan.findings import Findings, Skipped
from tests.support.browser import HOSTILE_IDS, watched_page


def coalition(name, accounts, edges=True):
    parents = (np.random.default_rng(0).random(len(accounts)) * np.arange(len(accounts))).astype(
        int
    )
    return CoalitionReport(
        id=name,
        status="linked",
        knowledge=0.4,
        equivalent=900,
        rows=3 * len(accounts),
        family="flooding",
        evidence=(Evidence("overlap", "They sent near-copies."),),
        members=[Member(account, iso(60), 3) for account in accounts],
        edges=[(a, accounts[p], "overlap", 5.0) for a, p in zip(accounts, parents, strict=True)]
        * edges,
        curve=[(0, 0.1), (3600, 0.4)],
    )


def report(tmp_path, *coalitions):
    findings = Findings(
        events=50_000,
        accounts=20_000,
        coalitions=list(coalitions),
        suspected=[],
        knowledge=0.9,
        curve=[],
        first_event=iso(0),
        last_event=iso(3600),
        plan=10_000,
        profile="abc",
        learned_until=None,
        skipped=Skipped(1, [f"line 2: {HOSTILE_IDS[1]}"]),
        notes=[],
    )
    path = tmp_path / "report.html"
    path.write_text(render_report(findings, HOSTILE_IDS[0]), encoding="utf-8")
    return path


def test_ids_stay_text(tmp_path, chromium):
    path = report(tmp_path, coalition("c-1", [*HOSTILE_IDS, "\u202eevil\n"]))
    with watched_page(chromium, path.as_uri()) as page:
        page.goto(path.as_uri())
        page.click("#c-1 summary")
        assert page.locator("#c-1 .id").all_inner_texts() == [*HOSTILE_IDS, r"\u202eevil\n"]
        assert page.locator("h1").all_inner_texts() == [HOSTILE_IDS[0]]
        assert page.locator("script, img").count() == 0
        assert page.locator("#c-1 .graph circle").count() == len(HOSTILE_IDS) + 1


def test_a_huge_ring_is_listed_whole_and_drawn_in_part(tmp_path, chromium):
    ring = coalition("c-1", [f"acct-{n}" for n in range(10_000)])
    path = report(tmp_path, ring, coalition("c-2", ["a", "b"], edges=False))
    assert path.stat().st_size < 1_500_000
    with watched_page(chromium, path.as_uri()) as page:
        page.goto(path.as_uri())
        assert page.locator("#c-1 .graph circle").count() == MOST_ACCOUNTS
        assert "of 10,000 accounts drawn" in page.inner_text("#c-1 .graph")
        assert page.locator("#c-1 .id").count() == 10_000
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.locator("main").bounding_box()["width"] <= 390


@pytest.mark.parametrize("scale", ["linear", "log", "time", "percent"])
@pytest.mark.parametrize(
    "points", [[(1, 0)], [(5, 1), (5, 1)], [(0, 1), (1, np.nan), (2, 3)], [(1, 1e-7), (2e9, 1e9)]]
)
def test_awkward_series_are_drawn(points, scale):
    chart = line_chart({"<b>": points}, x_label="x", y_label="y", x_scale=scale)
    assert "<polyline" in chart
    assert not any(word in chart for word in ("nan", "inf", "<b>"))
