"""Rules for all tests."""

import os

import pytest

from tests import postgresql


def pytest_addoption(parser):
    parser.addoption(
        "--lab",
        choices=("fresh", "update", "reuse"),
        default="fresh",
        help="provision fresh hosts, run site.yml over those that the last run saved, or take those as they are",
    )
    parser.addoption(
        "--database", choices=("sqlite", "postgresql"), default="sqlite", help="what the servers on loopback use"
    )


def pytest_configure(config):
    postgresql.EVERYWHERE = config.getoption("--database") == "postgresql"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark tests by the machines that they use, so that none lands in the wrong make target."""
    if postgresql.EVERYWHERE:
        items[:] = [item for item in items if not item.get_closest_marker("sqlite")]
    for item in items:
        if "lab_machine" in item.fixturenames:
            item.add_marker("lab")
        if "vm" in item.fixturenames:
            item.add_marker("slow")
        if item.get_closest_marker("slow") or item.get_closest_marker("lab"):
            # The first of them also pays for downloads and provisioning. A test's own marker comes first.
            item.add_marker(pytest.mark.timeout(3600 if item.get_closest_marker("slow") else 900))


def _refuse_skip_in_ci(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"in CI a skip fails. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _refuse_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _refuse_skip_in_ci((yield))
