"""Fixtures for tests on real hosts. Each test file gets hosts of its own, so it need not mend what it breaks."""

import contextlib
import subprocess
from pathlib import Path

import pytest

from tests.lab.harness.cluster import Cluster
from tests.lab.harness.hosts import Lab
from tests.lab.harness.system import obstacle
from tests.lab.harness.vm import VM, vm_obstacle

PROVISIONED = "provisioned"


def afterwards(*action):
    """A context that ends by running `lab ACTION`, even if pytest is killed: its pipe closes either way."""
    command = ["sh", "-c", 'read -r _; exec "$@"', "sh", Path(__file__).with_name("lab"), *action]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)


@pytest.fixture(scope="session")
def lab_machine(request):
    """Refuse a machine that cannot run the lab, and leave no lab where there was none."""
    if reason := obstacle():
        pytest.skip(reason)
    if hasattr(request.config, "workerinput"):
        pytest.fail("there is one lab: run its tests without -n")
    lab = Lab()
    with contextlib.nullcontext() if lab.hosts else afterwards("down"):
        yield lab


@pytest.fixture(scope="session")
def provisioned_disks(lab_machine, request):
    """Run site.yml once, and save the result for every test file to start from."""
    mode = request.config.getoption("--lab")
    if mode == "fresh" or not lab_machine.has_saved(PROVISIONED):
        lab_machine.up()
    elif mode == "update":
        lab_machine.restore(PROVISIONED)
    else:
        return PROVISIONED
    lab_machine.playbook("nodemend.hpc.site")
    lab_machine.save(PROVISIONED)
    return PROVISIONED


@pytest.fixture(scope="module")
def bare_lab(lab_machine):
    """Fresh hosts that no role has touched."""
    lab_machine.up()
    return lab_machine


@pytest.fixture(scope="module")
def lab(lab_machine, provisioned_disks):
    """Hosts that site.yml has provisioned, just booted, with every node ready."""
    lab_machine.restore(provisioned_disks)
    for node in lab_machine.nodes:
        Cluster(lab_machine).wait_for_node(node, "ready")
    return lab_machine


@pytest.fixture(scope="module")
def cluster(lab):
    return Cluster(lab)


@pytest.fixture(scope="module")
def vm(lab_machine, request):
    """A fresh virtual machine that no role has touched. With the parameter `selinux`, that is enforcing."""
    if reason := vm_obstacle():
        pytest.skip(reason)
    machine = VM()
    with afterwards("vm", "down"):
        machine.up(selinux=getattr(request, "param", "") == "selinux")
        yield machine


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show the daemons' last words beside a failure, since the hosts will not be there afterwards."""
    report = yield
    lab = getattr(item, "funcargs", {}).get("lab_machine")
    if report.failed and lab:
        for host in filter(lab.is_on, lab.hosts):
            journal = lab.on(host, "journalctl", "--boot", "--lines=30", "--unit=nodemend-*", check=False)
            report.sections.append((f"journal of {host}", journal.stdout))
    return report
