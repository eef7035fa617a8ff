"""Alice exists only in a directory on head, which every host reads through sssd."""

import pytest

from tests.lab.checkpoints.jobs import Job
from tests.lab.platforms import story
from tests.waiting import wait_for

pytestmark = pytest.mark.slow
DIRECTORY = """\
dn: dc=lab
objectClass: domain

dn: uid=alice,dc=lab
objectClass: account
objectClass: posixAccount
cn: alice
uidNumber: 2001
gidNumber: 2001
homeDirectory: /home/alice
loginShell: /bin/bash

dn: cn=alice,dc=lab
objectClass: posixGroup
gidNumber: 2001

dn: cn=physics,dc=lab
objectClass: posixGroup
gidNumber: 1900000007
memberUid: alice
"""
SLAPD = """\
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
moduleload /usr/lib/ldap/back_mdb.so
database mdb
suffix dc=lab
directory /root/directory
"""
SSSD = """\
[sssd]
domains = lab
[domain/lab]
id_provider = ldap
ldap_uri = ldap://head
ldap_search_base = dc=lab
ldap_id_use_start_tls = false
"""
# A process that has looked a user up keeps a connection to sssd, and a map of its cache.
LOOKS_UP = """
import grp, os, pwd, sys, time
def show():
    print(pwd.getpwuid(os.getuid())[::5], sorted(grp.getgrgid(gid)[0] for gid in os.getgroups()), flush=True)
show()
while not os.path.exists(sys.argv[1]):
    time.sleep(0.1)
show()
open("/shared/physics/result", "a").write("done\\n")
"""


@pytest.fixture(scope="module", autouse=True)
def directory(lab):
    lab.fetch("slapd", "sssd-ldap", "libnss-sss")
    lab.install("head", "slapd")
    lab.write("head", "slapd.conf", SLAPD)
    lab.sh("head", "systemctl stop slapd; mkdir directory; slapadd -f slapd.conf", input=DIRECTORY)
    lab.sh("head", "systemd-run --property=Type=forking slapd -f /root/slapd.conf")

    def join(host):
        lab.install(host, "sssd-ldap", "libnss-sss")
        lab.write(host, "/etc/sssd/sssd.conf", SSSD, mode="600")
        lab.sh(host, "sed -i /^alice:/d /etc/passwd /etc/shadow /etc/group /etc/gshadow; systemctl restart sssd")
        wait_for(lambda: lab.ok(host, "getent --service=sss passwd alice"), f"{host} to know alice")

    lab.each(join)
    lab.sh("head", "install -d -g physics -m 2770 /shared/physics")


def test_she_submits_and_is_cleaned_up_after(cluster):
    story.a_job_leaks(cluster, "n1")


def test_her_job_is_restored_with_her_name_and_groups(lab, cluster):
    plain = Job(cluster, "--", "python3", "-c", LOOKS_UP, ".")
    plain.wait_for_end()
    assert plain.output() == "('alice', '/home/alice') ['alice', 'physics']\n" * 2
    job = Job(cluster, "--checkpointable", "--", "python3", "-c", LOOKS_UP, "GATES/open")
    (node,) = job.wait_for_output("physics")["nodes"]
    job.checkpoint()
    lab.kill(node)
    job.wait_for_restore()
    job.open_gates("open")
    job.wait_for_end()
    assert (job.output(), job.sh("cat /shared/physics/result")) == (plain.output(), "done\ndone")
    lab.start(node)
    cluster.wait_for_node(node, "ready")


def test_her_mpi_job_is_rescued(cluster):
    story.an_mpi_job_is_rescued(cluster)
