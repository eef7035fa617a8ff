"""site.yml chooses each host's engine, and a host with no storage or no engine still gets its agent."""

import re

import pytest

from tests.lab.builds.helpers import HERE

BROKEN_CRIU = '#!/bin/sh\n[ "$1" != restore ] && exec /usr/sbin/criu "$@"\n'


def provide(lab, *arguments, **variables):
    """The output, and the hosts that failed."""
    variables["nodemend_openmpi"] = False
    output = lab.playbook(HERE / "choice.yml", *arguments, variables=variables, check=False).stdout
    return " ".join(output.split()), re.findall(r"^(\w+) +: .* failed=1", output, re.MULTILINE)


def test_the_engine_follows_the_kernel_unless_told_and_its_failure_stops_nothing(bare_lab, tmp_path):
    bare_lab.write("n2", "/usr/local/sbin/criu", BROKEN_CRIU, mode="755")
    (tmp_path / "told.yml").write_text("all: {hosts: {n3: {nodemend_checkpoints: {engine: blcr}}}}")
    output, failed = provide(bare_lab, "-i", tmp_path / "told.yml")
    for host, engine in {"head": "none", "n1": "blcr", "n2": "criu", "n3": "blcr"}.items():
        assert f"{host} gets an agent with {engine}" in output
    assert re.search(r"Provisioned without criu: CRIU does not work on Linux \S+ criu restore failed", output)
    assert "Provisioned without blcr: BLCR 0.8.6_b4 runs on Linux up to 3.17" in output
    assert failed == ["n3"]


@pytest.mark.slow
def test_a_file_server_without_storage_fails_only_at_the_end(bare_lab):
    output, failed = provide(bare_lab, "--limit=head", storage_root="/srv/new", storage_device="/dev/absent")
    assert "head gets an agent with no storage" in output
    assert "Provisioned without job storage: /dev/absent is not a block device" in output
    assert failed == ["head"]
