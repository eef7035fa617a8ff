"""What the preflight refuses, in the inventory and on a host."""

import socket
import time
from dataclasses import replace

import pytest
import yaml
from ansible_collections.nodemend.hpc.files.common.ladders import Policy
from ansible_collections.nodemend.hpc.files.server.config import Queue
from ansible_collections.nodemend.hpc.files.server.notify.settings import Notify
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.catalog import parse_checks
from ansible_collections.nodemend.hpc.plugins.module_utils.provision import host
from ansible_collections.nodemend.hpc.plugins.module_utils.records import build
from ansible_collections.nodemend.hpc.plugins.plugin_utils import inventory_rules

from tests.lab.harness.system import CHECKOUT

OPTIONS = inventory_rules.role_options()


@pytest.fixture
def needs(tmp_path):
    return host.Needs("server", True, *[str(tmp_path)] * 4, "127.0.0.1", 0, time.time())


@pytest.mark.parametrize("typo", ["nodemend_slot", "nodemend_Slots", "nodemand_slots", "NODEMEND_SLOTS"])
def test_a_mistyped_variable_is_named_with_its_cure(typo):
    problem = f"{typo} is not a variable of Nodemend; did you mean nodemend_slots?"
    assert inventory_rules.unknown_variables([typo], OPTIONS) == [problem]


def test_the_variables_of_playbooks_and_of_the_site_pass():
    assert not inventory_rules.unknown_variables(
        ["nodemend_bmc", "node_slots", "nodemon_version", "__nodemend_x"], OPTIONS
    )


def test_a_value_of_the_wrong_type_is_named():
    (problem,) = inventory_rules.wrong_values({"nodemend_slots": "many", "nodemend_port": "7411"}, OPTIONS)
    assert "nodemend_slots" in problem
    (problem,) = inventory_rules.wrong_values({"nodemend_wheelhouse": "/no/such"}, OPTIONS)
    assert problem == "nodemend_wheelhouse: /no/such is no directory on the controller"


def test_a_policy_may_name_stock_playbooks_the_sites_and_those_on_the_server(tmp_path):
    def problems(*steps, **policy):
        policy["ladders"] = {"fan": list(steps)}
        values = {"nodemend_repair_policy": policy, "nodemend_repair_playbooks_dir": str(tmp_path)}
        return inventory_rules.wrong_policy(values, ["installed"])

    for name in ("mend.yaml", "free_disk.yml"):
        (tmp_path / name).touch()
    assert problems("remount", {"playbook": "mend.yaml"}, "installed") == inventory_rules.wrong_policy({}, []) == []
    assert problems("mnd") == ["nodemend_repair_policy names no known playbook 'mnd'; did you mean 'mend'?"]
    assert "has the name of a stock one" in problems("free_disk")[0]
    assert problems(atempts=1) == ["nodemend_repair_policy: unknown key 'atempts'; did you mean 'attempts'?"]


def test_groups_must_make_a_cluster():
    assert not inventory_rules.wrong_groups({"nodemend_server": ["a"], "nodemend_gpu": ["b"]})
    assert "needs exactly one" in inventory_rules.wrong_groups({"nodemend_server": ["a", "b"]})[0]
    assert not inventory_rules.wrong_groups({"nodemend_server": ["a", "b"]}, postgresql=True)
    assert "'nodemend_login'" in inventory_rules.wrong_groups({"nodemend_server": ["a"], "nodemend_logins": ["a"]})[0]
    assert "in none of" in inventory_rules.wrong_host("b", ["nodemend_nodes"])[0]
    assert "cannot name a node" in inventory_rules.wrong_host("fe80::1", ["nodemend_compute"])[0]


def test_all_blockers_of_a_host_are_named_at_once(needs):
    fit = replace(host.observe(needs), free=1 << 30)
    assert host.blockers(fit, needs) == []
    unfit = replace(fit, python=[3, 10], glibc="", free=0, time=0, root=False, systemd=False, ssh_client=False)
    found = host.blockers(unfit, replace(needs, single_user=False))
    words = ["needs 3.11", "glibc", "0 MiB free", "clock", "become", "systemd", "ssh"]
    assert all(word in line for word, line in zip(words, found, strict=True))


def test_a_taken_port_and_a_shared_scratch_directory_are_blockers(needs, tmp_path):
    tmp_path.chmod(0o1777)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        needs.port = taken.getsockname()[1]
        port, scratch = host.blockers(replace(host.observe(needs), free=1 << 30), needs)
    assert "another program has it" in port
    assert "a new directory inside it" in scratch


@pytest.mark.parametrize("role", sorted(path.parents[1].name for path in CHECKOUT.glob("roles/*/defaults/main.yml")))
def test_defaults_agree_with_the_specification(role):
    defaults = yaml.safe_load((CHECKOUT / "roles" / role / "defaults/main.yml").read_text())
    specs = yaml.safe_load((CHECKOUT / "roles" / role / "meta/argument_specs.yml").read_text())
    options = specs["argument_specs"]["main"]["options"]
    assert defaults.keys() <= options.keys()
    plain = {name: value for name, value in defaults.items() if "{{" not in str(value)}
    assert plain == {name: option["default"] for name, option in options.items() if "default" in option}


def test_the_example_inventory_is_one_that_the_daemons_take():
    settings = {}
    for path in CHECKOUT.glob("inventories/example/group_vars/*.yml"):
        settings.update(
            {name: value for name, value in yaml.safe_load(path.read_text()).items() if name != "ansible_user"}
        )
    assert settings.keys() <= OPTIONS.keys()
    assert not inventory_rules.wrong_values(settings, OPTIONS)
    assert "scratch" in parse_checks(settings["nodemend_checks"])
    for name, kind in (("queues", dict[str, Queue]), ("repair_policy", Policy), ("notify", Notify)):
        build(kind, settings[f"nodemend_{name}"])


def test_several_servers_need_a_shared_directory_their_own_addresses_and_a_url_with_no_password():
    good = {"nodemend_database": "postgresql://a@db:5432/x", "nodemend_shared_dir": "/shared"}
    assert not inventory_rules.wrong_database(good, ["a", "b"])
    assert "one address" in inventory_rules.wrong_database(good, ["a", "a"])[0]
    assert "nodemend_shared_dir" in inventory_rules.wrong_database(good | {"nodemend_shared_dir": ""}, ["a", "b"])[0]
    assert "password" in inventory_rules.wrong_database({"nodemend_database": "postgresql://a:b@db/x"}, ["a"])[0]
