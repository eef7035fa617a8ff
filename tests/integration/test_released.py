"""Tests of upgrades prove nothing if the release that they start from is really the checkout."""

from tests.lab.harness.system import run
from tests.released import released


def test_the_release_runs_its_own_code_and_cannot_import_the_checkout():
    old = released()
    found = old.run_python("import ansible_collections.nodemend.hpc as it; print(*it.__path__)").stdout.split()
    assert found == [str(old.collection)]
    for program in ("nodemend", "nodemend-agent", "nodemend-server", "nodemend-runner"):
        assert program in run(old.bin / program, "--help").stdout
