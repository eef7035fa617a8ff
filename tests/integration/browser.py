"""Headless Chromium, from PATH, on a loopback cluster's pages."""

import contextlib

from playwright.sync_api import expect, sync_playwright

from tests.needs import need

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=60_000)


@contextlib.contextmanager
def chromium():
    program = need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


def link_for(client, **options):
    return client.server + client.post("/v1/browsers/links", options)["path"]


def sign_in(browser, link):
    """A page on the overview, in a profile of its own."""
    page = browser.new_context(ignore_https_errors=True, base_url=link.partition("/sign-in")[0]).new_page()
    page.set_default_timeout(60_000)
    page.goto(link)
    page.wait_for_selector(".verdict")
    return page


def refresh(page):
    """Without waiting for the page's own timer."""
    page.evaluate("refresh()")
