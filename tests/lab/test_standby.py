"""Two servers on PostgreSQL. The tests follow on from each other."""

import shutil

import pytest

from tests.lab.checkpoints.jobs import counter, expect_unbroken_count
from tests.lab.standby.site import Site
from tests.soak import takeovers


@pytest.fixture(scope="module")
def site(lab_machine):
    site = Site()
    site.boot()
    site.machine.controller("molecule", "test", "--scenario-name", "standby")
    return site


def test_a_leader_that_is_killed_frozen_or_cut_off_is_replaced(site):
    print(verdict := takeovers.run(site, takeovers.HARMS))
    assert verdict["violations"] == []


@pytest.mark.slow
def test_a_checkpointed_job_whose_node_dies_with_the_leader_is_rescued(site):
    job = counter(site)
    job.checkpoint()
    victims = [*job.show()["nodes"], takeovers.leader(site)]
    site.machine.each(site.machine.kill, victims)
    assert job.wait_for_restore(timeout=180)["nodes"] != victims[:1]
    assert expect_unbroken_count(job)["attempts"] == 2
    site.machine.each(site.machine.start, victims)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ({"nodemend_database_password": "wrong"}, "password authentication failed"),
        ({"nodemend_database": "postgresql://nodemend@db/postgres"}, "check its name"),
    ],
)
def test_a_mistake_in_the_databases_settings_stops_no_server(site, mistake, said):
    def state():
        script = "systemctl show --property=InvocationID nodemend-server; cat /etc/nodemend/{server.yml,database.*}"
        return [site.machine.sh(host, f"{script}; ls /var/lib/nodemend/server") for host in site.servers.values()]

    before = state()
    done = site.machine.playbook("nodemend.hpc.site", variables=mistake, check=False)
    assert said in " ".join(done.stdout.split())
    assert state() == before


@pytest.mark.slow
def test_the_cluster_is_provisioned_without_a_first_server_that_is_gone(site, tmp_path):
    lab, inventory = site.machine, tmp_path / "inventory"
    shutil.copytree(lab.inventory, inventory)
    (inventory / "hosts.yml").write_text((inventory / "hosts.yml").read_text().replace("s[1:2]", "s2"))
    lab.kill("s1")
    lab.controller("ansible-playbook", "-i", inventory, "nodemend.hpc.site")
    assert "s1" not in lab.sh("n1", "grep ^server /etc/nodemend/agent.yml")
    site.nodemend("submit", "--wait", "--", "true")
    lab.start("s1")
    lab.playbook("nodemend.hpc.site")
    assert site.stands_by("s1") != site.stands_by("s2")


@pytest.mark.slow
def test_an_upgrade_takes_a_backup_and_uninstalling_empties_the_database(site):
    lab, jobs = site.machine, len(site.query("jobs", "--all", "--limit", 100_000))
    lab.playbook("nodemend.hpc.upgrade", "--limit", "nodemend_server")
    count = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute('SELECT count(*) FROM jobs').fetchone())"
    assert lab.sh("s2", f'python3 -c "{count}" /var/lib/nodemend/server/backup-*.db') == str(jobs)

    tables = (
        "runuser -u postgres -- psql -At nodemend -c \"SELECT count(*) FROM pg_tables WHERE schemaname = 'nodemend'\""
    )
    assert int(lab.sh("db", tables)) > 0
    lab.playbook("nodemend.hpc.uninstall", variables={"nodemend_remove_data": True, "nodemend_end_jobs": True})
    assert lab.sh("db", tables) == "0"
    for host in site.servers.values():
        assert lab.ok(host, "! test -e /etc/nodemend -o -e /shared/nodemend-server")
