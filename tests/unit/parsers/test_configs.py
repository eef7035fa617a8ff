"""Config files, the inventory's variables and state files: any content is read or refused."""

import json

import pytest
import yaml
from ansible.parsing.dataloader import DataLoader
from ansible_collections.nodemend.hpc.files.agent import config as agent_config
from ansible_collections.nodemend.hpc.files.agent import services
from ansible_collections.nodemend.hpc.files.agent.local import LocalServer, Peer
from ansible_collections.nodemend.hpc.files.agent.spool import Spool, new_event
from ansible_collections.nodemend.hpc.files.cli.check_config import read_checks
from ansible_collections.nodemend.hpc.files.common.ladders import Policy
from ansible_collections.nodemend.hpc.files.common.messages.agent import Event
from ansible_collections.nodemend.hpc.files.runner import config as runner_config
from ansible_collections.nodemend.hpc.files.server import config as server_config
from ansible_collections.nodemend.hpc.plugins.filter.config_text import config_text
from ansible_collections.nodemend.hpc.plugins.filter.inert_yaml import inert_yaml
from ansible_collections.nodemend.hpc.plugins.module_utils import state_file
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.catalog import KINDS, parse_check
from ansible_collections.nodemend.hpc.plugins.module_utils.client import trust
from ansible_collections.nodemend.hpc.plugins.module_utils.client_config import read_client_config
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.module_utils.records import build
from ansible_collections.nodemend.hpc.plugins.module_utils.yaml_file import read_yaml
from ansible_collections.nodemend.hpc.plugins.plugin_utils import inventory_rules
from hypothesis import example, given
from hypothesis import strategies as st

from tests.properties import any_data, attempt, damaged, data_for, randoms, seeded, text_of

SERVICES = services.import_all()
SECTIONS = [kind for module in SERVICES for kind in getattr(module, "SECTIONS", {}).values()]
OPTIONS = inventory_rules.role_options()
DAEMON = {"server": "https://head", "ca": "/ca", "credential": "/credential", "state_dir": "/state"}
REQUIRED = {
    agent_config.Config: {**DAEMON, "name": "n1"},
    runner_config.Config: {**DAEMON, "inventory": "/inventory"},
    server_config.Config: {"certificate": "/pem", "private_key": "/pem", "state_dir": "/state"},
}
READERS = (
    read_checks,
    read_client_config,
    runner_config.read_config,
    lambda path: agent_config.read_config(path, SERVICES),
    server_config.read_config,
)
YAML = ("server: ", "checks: ", "\n  ", "- ", "&a ", "*a", "<<: ", "? ", "---\n", "0x", "2024-13-01", '"\\UFFFFFFFF"')
TAGS = tuple(f"!!{tag} " for tag in ("bool", "int", "float", "timestamp", "binary", "set", "omap"))
plain_data = st.dictionaries(
    st.text(max_size=3),
    st.text(max_size=5)
    | text_of("{{", "{%", "yes", "null", "1e3", "0o7", most=3).filter(lambda text: "\udcff" not in text)
    | st.integers(-(2**64), 2**64)
    | st.floats(allow_nan=False)
    | st.booleans(),
    max_size=3,
)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "config.yml"


@seeded(100)
@given(text_of(*YAML, *TAGS, most=5))
@example("!!bool x")
@example("a: &a [*a]")
@example("checks: 0x" + "f" * 5000)
def test_any_text_is_a_config_or_is_refused(file, text):
    file.write_bytes(text.encode(errors="surrogateescape"))
    for read in READERS:
        attempt(read, str(file))


def test_a_key_that_is_given_twice_is_named(file):
    file.write_text("checks:\n  scratch: {kind: disk, path: /a}\n  scratch: {kind: disk, path: /b}\n")
    with pytest.raises(NodemendError, match="line 3: 'scratch' is given twice"):
        read_yaml(str(file))


@pytest.mark.parametrize("doubled", ["[*a{0}, *a{0}]", "{{<<: [*a{0}, *a{0}]}}"])
def test_aliases_work_but_cannot_multiply_without_bound(file, doubled):
    lines = ["- &a0 {x: 1}", *(f"- &a{level + 1} {doubled.format(level)}" for level in range(60))]
    file.write_text("\n".join(lines[:3]))
    assert read_yaml(str(file)) == yaml.safe_load(file.read_text())
    file.write_text("\n".join(lines))
    with pytest.raises(NodemendError, match="its aliases"):
        read_yaml(str(file))


@seeded(40)
@given(randoms)
def test_any_settings_of_a_daemon_are_read_or_refused(random):
    for kind in [*REQUIRED, *SECTIONS] * 3:
        data = data_for(kind, random)
        made = attempt(build, kind, REQUIRED.get(kind, {}) | data if isinstance(data, dict) else data)
        if isinstance(made, Policy):
            assert all(rung.attempts > 0 for rung in made.ladder_for("disk:/", "disk"))


@seeded(40)
@given(randoms)
def test_any_settings_of_a_check_are_read_or_refused(random):
    for name, kind in KINDS.items():
        for needed in ({}, {"path": "/a"}):
            data = data_for(kind, random)
            made = attempt(parse_check, name, needed | data if isinstance(data, dict) else data, name)
            assert made is None or (isinstance(made, kind) and made.timeout > 0)


@seeded(40)
@given(randoms, st.sampled_from(["server", "ca", "socket", "token_file", "proxy"]))
def test_any_settings_of_the_command_are_read_or_refused(file, random, key):
    for _ in range(3):
        file.write_text(yaml.safe_dump({"server": "https://head", "ca": "ca.crt", key: data_for(str, random)}))
        if settings := attempt(read_client_config, str(file)):
            assert attempt(trust, settings["ca"]) is None


@seeded(30)
@given(randoms, text_of("nodemend_", "nodemand_", "slots", "server", most=3))
def test_any_inventory_gets_a_verdict(random, name):
    values = {each: any_data(random) for each in random.sample(sorted(OPTIONS), 3)}
    problems = [
        *inventory_rules.wrong_values(values, OPTIONS),
        *inventory_rules.wrong_policy({"nodemend_repair_policy": data_for(Policy, random)}, []),
        *inventory_rules.unknown_variables([name], OPTIONS),
        *inventory_rules.wrong_groups({name: [name]}),
        *inventory_rules.wrong_host(name, [name]),
    ]
    assert all(problem and isinstance(problem, str) for problem in problems)


@seeded(40)
@given(plain_data)
def test_what_the_roles_write_is_what_daemons_and_playbooks_read(file, data):
    file.write_text(config_text([data]))
    assert read_yaml(str(file)) == data
    assert DataLoader().load(inert_yaml(data)) == data


@seeded(40)
@given(damaged(json.dumps([vars(Event("key", 1.5, "kind", "message", 1))]), "9" * 400, "null"))
@example("[" * 5000)
@example(json.dumps([vars(Event("key", 10**400, "kind", "message"))]))
def test_any_state_file_is_read_or_refused_or_counts_as_torn(file, text):
    file.write_bytes(text.encode(errors="surrogateescape"))
    events = attempt(state_file.load, list[Event], str(file))
    assert all(isinstance(event.time, float) for event in events or ())


@seeded(20)
@given(st.lists(st.text() | text_of("a"), max_size=3))
def test_the_spool_gives_a_restarted_agent_what_was_not_acknowledged(tmp_path, messages):
    spool, events = Spool(str(tmp_path)), [new_event("kind", message) for message in messages]
    spool.acknowledge(spool.events)
    for event in events:
        spool.add(event)
    spool.acknowledge(events[:1])
    assert Spool(str(tmp_path)).events == events[1:]


@seeded(60)
@given(damaged('{"request": "echo", "arguments": {"word": 1}}', "[" * 5000, "null", "[]"))
def test_the_agents_socket_answers_any_request(line):
    server = LocalServer()
    server.handlers["echo"] = lambda peer, word: word
    answer = server._answer(Peer(1, 1, 1), line.encode(errors="surrogateescape"))
    assert "result" in answer or "failed on this request" not in answer["error"]
