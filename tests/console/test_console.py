"""The console of a real sidecar, in Chromium."""

import re
import time

import pytest
import requests

from ringfence_services.demo.model_server import model_server
from tests.support.browser import HOSTILE_IDS, watched_page
from tests.support.site import Site, predict


@pytest.fixture(scope="module")
def sidecar(tmp_path_factory):
    with model_server(predict) as upstream:
        site = Site(tmp_path_factory.mktemp("console"), upstream, None)
        site.start()
        try:
            for account in (*HOSTILE_IDS, "leaver"):
                site.send(account, 5).raise_for_status()
            yield site.sidecar
        finally:
            site.stop()


@pytest.fixture
def page(sidecar, chromium):  # in this order: once the browser runs, this thread has an event loop
    with watched_page(chromium, sidecar.admin_url) as page:
        page.goto(sidecar.admin_url)
        page.fill("[name=token]", sidecar.token)
        page.fill("[name=operator]", "<i>night shift</i>")
        page.click("main button")
        page.wait_for_selector("#budgets")
        yield page


def act(page, action, accounts):
    page.click("header >> text=Actions")
    page.fill("[name=accounts]", "\n".join(accounts))
    page.select_option("[name=action]", action)
    page.fill("[name=reason]", "<b>because</b>")
    page.click("text=Apply")


def reload_until(page, selector):
    deadline = time.monotonic() + 60
    while not page.locator(selector).count():
        assert time.monotonic() < deadline, page.inner_text("main")
        time.sleep(0.3)
        page.reload()


def test_an_operator_links_accounts_and_follows_them(page):
    assert "No guarantee for training records" in page.inner_text("#budgets")
    act(page, "link", HOSTILE_IDS)
    reload_until(page, "#log td")
    assert "<i>night shift</i>\t<b>because</b>" in page.inner_text("#log")

    page.click("header >> text=Overview")
    reload_until(page, "#coalitions a")
    page.click("#coalitions a")
    page.click("summary")
    assert sorted(page.locator("details .id").all_inner_texts()) == sorted(HOSTILE_IDS)
    assert page.locator(".graph circle").count() == len(HOSTILE_IDS)
    assert page.locator(".graph path.operator").count() == 1

    addresses = page.locator("details a").evaluate_all("all => all.map(a => [a.innerText, a.href])")
    for account, address in addresses:
        assert page.goto(address).status == 200
        assert page.locator("h1").all_inner_texts() == [account]
        assert "linked" in page.inner_text("#standing")
        assert page.locator("script, img").count() == 0


def test_erasing_needs_a_tick(page):
    act(page, "erase", ["leaver"])
    assert "Nothing was changed" in page.inner_text("[role=alert]")
    assert page.input_value("[name=accounts]") == "leaver"
    page.check("[name=confirm]")
    page.click("text=Apply")
    page.wait_for_selector("[role=status]")
    page.fill("[role=search] input", "leaver")
    page.press("[role=search] input", "Enter")
    page.wait_for_url("**/account?*")
    reload_until(page, "text=holds no requests")


def test_nothing_is_shown_or_changed_without_the_token(sidecar):
    console = f"{sidecar.admin_url}/console"
    for path in ("", "/coalition?id=c-1", "/account?id=007", "/actions"):
        answer = requests.get(console + path, headers={"Authorization": "Bearer wrong"})
        assert answer.status_code == 401
        assert "007" not in answer.text.partition("<body>")[2]
    assert requests.post(f"{console}/actions", {"action": "exempt"}).status_code == 401
    for token in ("", "wrong", "é"):
        assert requests.post(f"{console}/login", {"token": token}).status_code == 401
    answer = requests.get(f"{console}/", headers={"Authorization": f"Bearer {sidecar.token}"})
    assert answer.status_code == 200
    assert "default-src 'none'" in answer.headers["Content-Security-Policy"]


def test_a_form_works_only_from_its_own_session(sidecar):
    console, client = f"{sidecar.admin_url}/console", requests.Session()
    login = client.post(f"{console}/login", {"token": sidecar.token})
    cookie = login.history[0].headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=Strict" in cookie
    assert sidecar.token not in cookie + login.text

    own = {"csrf": re.search('name="csrf" value="(.+?)"', login.text)[1]}
    grant = {"action": "grant", "accounts": "7", "amount": "50"}

    def post(form, **options):
        return client.post(f"{console}/actions", form, allow_redirects=False, **options).status_code

    assert post(grant) == post(grant | {"csrf": "guess"}) == 403
    assert post(grant | own, headers={"Sec-Fetch-Site": "same-site"}) == 403
    assert post(grant | own | {"amount": "nan"}) == post(grant | own | {"accounts": ""}) == 400
    assert post(grant | own) == 303

    kept = client.cookies.copy()
    client.post(f"{console}/logout", own)
    assert requests.get(f"{console}/", cookies=kept).status_code == 401
