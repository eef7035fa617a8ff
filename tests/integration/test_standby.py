"""Two real servers on a real PostgreSQL, with real agents, runners and the command."""

import contextlib
import json
import os
import time

import pytest

from tests import postgresql
from tests.integration.repair_rig import QUICK, add_runner, repairs
from tests.integration.standby_rig import Pair
from tests.soak import takeovers
from tests.waiting import wait_for

LEASE = 3
HASTY = {"heartbeat": {"interval": 1, "grace": 3}}
"""A node is down after less time than an outage takes."""


@pytest.fixture
def make_pair(tmp_path):
    with contextlib.ExitStack() as stack:

        def make(database=None, lease=LEASE, **options):
            settings = (database or postgresql.shared()).new_database() | {"lease": lease}
            return stack.enter_context(Pair(tmp_path / "cluster", settings, **options))

        yield make


@pytest.fixture
def database():
    with contextlib.closing(postgresql.PostgreSQL()) as own:
        yield own


def test_a_leader_that_is_killed_frozen_or_cut_off_is_replaced(make_pair):
    pair = make_pair(server=HASTY)
    sent_on = pair.ask("server2", "/nodes?x=%20", Accept="text/html")
    assert (sent_on.status_code, sent_on.headers["Location"]) == (307, pair.relays["server"][0].url + "/nodes?x=%20")
    assert takeovers.run(pair, takeovers.HARMS)["violations"] == []
    assert pair.nodemend("web").stdout.startswith(pair.relays["server2"][0].url)


@pytest.mark.slow
def test_a_leader_that_is_stopped_hands_over_long_before_its_lease_ends(make_pair):
    pair = make_pair(lease=3600)
    pair.stop("server")
    pair.wait_for_job(pair.submit("true"))


@pytest.mark.slow
def test_jobs_run_on_while_postgresql_is_away_and_the_cluster_goes_on_by_itself(database, make_pair):
    pair = make_pair(database, server=HASTY)
    with takeovers.Stream(pair) as stream:
        database.stop()
        time.sleep(15)
        assert "PostgreSQL is away" in pair.ask("server", "/v1/whoami").text
        database.start()
        stream.wait_for_a_start(since=time.time())
    assert stream.violations() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lease", "pauses"), [(60, [8, 8, 8]), (60, [1.5] * 12), (8, [15])], ids=["stalls", "crawls", "outlasts the lease"]
)
def test_a_slow_postgresql_has_no_node_blamed(database, make_pair, lease, pauses):
    pair = make_pair(database, lease=lease, server=HASTY)
    with takeovers.Stream(pair) as stream:
        for seconds in pauses:
            with database.frozen():
                time.sleep(seconds)
            time.sleep(0.05)
        stream.wait_for_a_start(since=time.time())
    assert stream.violations() == []


@pytest.mark.slow
def test_one_turn_that_outlasts_the_lease_costs_the_leader_nothing(database, make_pair):
    pair = make_pair(database)
    name = json.loads((pair.root / "server.yml").read_text())["database"]["url"].rpartition("/")[2]
    nap = "BEGIN PERFORM pg_sleep(0.1); RETURN NEW; END"
    database.sql(f"CREATE FUNCTION nap() RETURNS trigger LANGUAGE plpgsql AS $$ {nap} $$", name)
    database.sql("CREATE TRIGGER nap BEFORE UPDATE ON nodemend.jobs FOR EACH ROW EXECUTE FUNCTION nap()", name)
    number, began = pair.submit("true", array=list(range(80)), begin=time.time() + 3600), time.monotonic()
    pair.nodemend("cancel", number)
    assert time.monotonic() - began > 2 * LEASE
    assert len(pair.events(kind="leader")) == 1


@pytest.mark.slow
def test_remote_nodes_files_outlive_the_leader(make_pair):
    pair = make_pair(agent={"shared_storage": False}, server={"transfers": {"keep_free": "10M"}})
    (pair.work / "in").write_bytes(content := os.urandom(1 << 20))
    pair.nodemend("drain", "n[1-2]", "--reason", "so that the input waits on the server")
    number = pair.nodemend("submit", "--input", ".", "--", "cp", "in", "out").stdout.strip()
    pair.harm("kill", "server")
    pair.nodemend("resume", "n[1-2]")
    pair.wait_for_job(number)
    pair.mend("kill", "server")
    wait_for(lambda: pair.stands_by("server"))
    pair.harm("kill", "server2")
    pair.nodemend("fetch", number)
    assert (pair.work / "out").read_bytes() == content


@pytest.mark.slow
def test_a_disruptive_repair_is_played_once_by_one_of_two_runners_through_a_takeover(make_pair, tmp_path):
    policy = {**QUICK, "ladders": {"fan": [{"playbook": "mend", "disruptive": True}]}}
    pair, plays, go, sick = (
        make_pair(server={"repairs": policy}),
        *(tmp_path / name for name in ("plays", "go", "sick")),
    )
    add_runner(
        pair, policy, {"mend": [{"raw": f"echo x >> {plays}; until test -e {go}; do sleep 0.1; done; rm {sick}"}]}
    )
    pair.grant({"@runner.2": ["runner"]})
    own = {"credential": str(pair.root / "@runner.2" / "credential"), "state_dir": str(pair.root / "runner2")}
    pair.configure("runner2", json.loads((pair.root / "runner.yml").read_text()) | own)
    pair.start("runner2")
    sick.touch()
    try:
        pair.write_check("n2", "fan", f"test -e {sick} && exit 2; echo well")
        wait_for(plays.exists, "the playbook to begin")
        pair.harm("kill", "server")
        pair.wait_for_job(pair.submit("sleep 5"))
        assert [repair["outcome"] for repair in repairs(pair)] == ["running"]
    finally:
        go.touch()
    wait_for(lambda: [repair["outcome"] for repair in repairs(pair)] == ["repaired"], "the repair")
    assert plays.read_text() == "x\n"
