import contextlib

import pytest

from tests.integration.browser import chromium, sign_in
from tests.integration.loopback import Loopback


@pytest.fixture(scope="module")
def loopback(tmp_path_factory):
    """Two nodes for a whole file of tests, which leave them as they found them."""
    with Loopback(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def make_loopback(tmp_path):
    """Starts a cluster for one test. It takes Loopback's arguments."""
    with contextlib.ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Loopback(tmp_path / "cluster", **settings))


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Signs a fresh profile in. No page may raise an error, break the content policy or load from elsewhere."""
    problems = []

    def visit(link, path="/"):
        page = sign_in(browser, link)
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("console", lambda said: "Content Security" in said.text and problems.append(said.text))
        page.on("request", lambda sent: sent.url.startswith("https://127.0.0.1:") or problems.append(sent.url))
        page.goto(path)
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert problems == []
