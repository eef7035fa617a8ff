"""Role slurm changes an existing installation only as far as it is asked to."""

import pytest

pytestmark = pytest.mark.slow
INVENTORY = ("-i", "tests/lab/slurm-inventory.yml")
CONF = "cat /etc/slurm/slurm.conf"


@pytest.fixture(scope="module")
def original(lab):
    lab.playbook("extensions/molecule/slurm/prepare.yml")
    return lab.sh("head", CONF)


def test_slurm_conf_is_not_edited_unasked_or_in_check_mode(lab, original):
    lab.playbook("nodemend.hpc.site", *INVENTORY, "--check")
    assert not lab.ok("n1", "test -e /usr/local/sbin/nodemend-prolog")
    said = lab.playbook("nodemend.hpc.site", *INVENTORY, variables={"slurm_edit_conf": False}).stdout
    assert "Add Prolog=/usr/local/sbin/nodemend-prolog to slurm.conf" in " ".join(said.split())
    assert {lab.sh(host, CONF) for host in ("head", "n1", "n2")} == {original}


def test_observing_changes_nothing_of_slurms(lab, original):
    lab.each(lambda node: lab.sh(node, "rm -f /etc/slurm/epilog.d/nodemend.sh"), ["n1", "n2"])
    lab.playbook("nodemend.hpc.site", *INVENTORY, variables={"nodemend_observe": True})
    assert {lab.sh(host, CONF) for host in ("head", "n1", "n2")} == {original}
    assert lab.sh("n1", "ls /etc/slurm/epilog.d") == "site.sh"


def test_a_relative_prolog_is_not_displaced_where_slurm_takes_only_one(lab, original):
    """A wrapper has the real scontrol show what Slurm 23.11 does for `Prolog=site-prolog`."""
    older = "s/^SLURM_VERSION .*/SLURM_VERSION = 23.11.4/; s/^Prolog\\[0\\] .*/Prolog = site-prolog/"
    for host in ("head", "n1", "n2"):
        lab.write(host, "/opt/older/scontrol", f"#!/bin/sh\n/usr/bin/scontrol \"$@\" | sed '{older}'\n", mode="755")
        lab.sh(host, "ln -s /usr/bin/sinfo /usr/bin/squeue /opt/older")
    done = lab.playbook("nodemend.hpc.site", *INVENTORY, variables={"slurm_bin_dir": "/opt/older"}, check=False)
    assert "takes one Prolog, and the site has site-prolog" in " ".join(done.stdout.split())
    assert {lab.sh(host, CONF) for host in ("head", "n1", "n2")} == {original}


def test_hooks_are_not_named_while_a_node_may_lack_them(lab, original):
    done = lab.playbook("nodemend.hpc.site", *INVENTORY, "--limit=head,n1", check=False)
    assert "has not installed the hooks on n2" in " ".join(done.stdout.split())
    assert {lab.sh(host, CONF) for host in ("head", "n1", "n2")} == {original}


def test_uninstalling_gives_slurm_back_as_it_was(lab, original):
    lab.playbook("nodemend.hpc.site", *INVENTORY)
    assert lab.sh("n2", CONF) == f"{original}\nProlog=/usr/local/sbin/nodemend-prolog"
    lab.playbook("nodemend.hpc.uninstall", *INVENTORY)
    assert {lab.sh(host, CONF) for host in ("head", "n1", "n2")} == {original}
    assert lab.sh("head", "timeout 60 srun --nodelist=n1 hostname", user="alice") == "n1"
