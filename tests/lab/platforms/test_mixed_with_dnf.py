"""A cluster of mixed releases. All hosts but one say that they are EL, and install with Debian's dnf.

Each RPM in their repository is a double: it has the name of EL's package, and installs Debian's counterpart.
"""

import pytest

from tests.lab.builds.helpers import apply, changes, source_double
from tests.lab.checkpoints.jobs import TWO_NODES, Job, counter, expect_unbroken_count
from tests.lab.harness import image, repository
from tests.lab.harness.cluster import Cluster
from tests.lab.harness.platforms import BOOKWORM, OLDEST, TESTING
from tests.lab.platforms import story

pytestmark = pytest.mark.slow
RUNS = {"head": OLDEST, "n1": BOOKWORM, "n2": BOOKWORM, "n3": OLDEST, "n4": TESTING}
EL = {"head": 9, "n1": 9, "n2": 9, "n3": 8}
RENAMED = {
    "iproute": "iproute2",
    "nfs-utils": "nfs-common",
    "openmpi": "openmpi-bin",
    "openmpi-devel": "libopenmpi-dev",
    "glibc-devel": "libc6-dev",
    "xz": "xz-utils",
    "pkgconfig": "pkg-config",
    "protobuf-c": "libprotobuf-c1",
    "libnl3": "libnl-3-200",
    "libnet": "libnet1",
    "protobuf-devel": "libprotobuf-dev",
    "protobuf-c-devel": "libprotobuf-c-dev",
    "libnl3-devel": "libnl-3-dev",
    "libnet-devel": "libnet1-dev",
    "libcap-devel": "libcap-dev",
    "libuuid-devel": "uuid-dev",
    "nftables-devel": "libnftables-dev",
    "libselinux-devel": "libselinux1-dev",
    "libevent-devel": "libevent-dev",
    "hwloc-devel": "libhwloc-dev",
    "zlib-devel": "zlib1g-dev",
    "gcc-c++": "g++",
    "gcc-gfortran": "gfortran",
}
ALIKE = "nftables util-linux e2fsprogs gcc make patch perl bzip2 tar protobuf-compiler protobuf-c-compiler"
APT = "DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet=2"
RPMS = {
    **{name: f"{APT} {debian}" for name, debian in (RENAMED | {name: name for name in ALIKE.split()}).items()},
    "python3.11": f"{APT} python3.11",
    "python39": "cp /usr/libexec/platform-python /usr/bin/python3.9",
    "criu": "true",
}
BECOME_EL = """
printf 'NAME=AlmaLinux\\nID=almalinux\\nID_LIKE="rhel centos fedora"\\nVERSION_ID=RELEASE.4\\n' > /usr/lib/os-release
echo 'AlmaLinux release RELEASE.4' > /etc/redhat-release
mkdir -p /etc/yum.repos.d /etc/dnf/vars
echo RELEASE > /etc/dnf/vars/releasever
printf '[site]\\nbaseurl=file:///shared/rpms\\ngpgcheck=0\\n' > /etc/yum.repos.d/site.repo
"""
# As on EL8: dnf has a Python of its own, and there is no other.
HIDE_PYTHON = """
mv /usr/bin/python3.9 /usr/libexec/platform-python
sed -i '1s,.*,#!/usr/libexec/platform-python,' $(realpath /usr/bin/dnf)
rm /usr/bin/python3
echo exclude=python3.11 >> /etc/yum.repos.d/site.repo
"""


def spec():
    """Its CRIU is too old, so the role must build one."""
    parts = (
        f"%package -n {name}\nSummary: A double\nVersion: {'3.18' if name == 'criu' else '1'}\n%description -n {name}\n"
        f"%post -n {name} -p <lua>\nassert(os.execute('{script}'))\n%files -n {name}\n"
        for name, script in RPMS.items()
    )
    return (
        "Name: doubles\nVersion: 1\nRelease: 1\nSummary: Doubles\nLicense: GPL\nBuildArch: noarch\n%description\n"
        + "".join(parts)
    )


@pytest.fixture(scope="module")
def site(lab_machine, tmp_path_factory):
    lab, directory = lab_machine, tmp_path_factory.mktemp("site")
    variables = story.criu_source(directory, *RUNS.values())
    for platform in (OLDEST, BOOKWORM):
        repository.fetch(["dnf", "rpm", "createrepo-c", *RENAMED.values()], platform)
    repository.fetch(["firewalld"], BOOKWORM)
    image.build(TESTING)
    lab.up(nodes=4, runs=RUNS)
    lab.each(
        lambda host: lab.sh(host, f"apt-get update; {APT} dnf rpm; {BECOME_EL.replace('RELEASE', str(EL[host]))}"), EL
    )
    lab.write("n1", "doubles.spec", spec())
    build = "rpmbuild -bb --define '_rpmdir /shared/rpms' doubles.spec; createrepo_c /shared/rpms"
    lab.sh("n1", f"{APT} createrepo-c; {build}")
    lab.each(lambda node: lab.sh(node, f"{APT} firewalld; systemctl start firewalld"), ["n1", "n2"])
    lab.sh("n3", HIDE_PYTHON)
    (directory / "more.ini").write_text("[nodemend_compute]\nn4\n")

    def play(*arguments, **options):
        more = {"nodemend_checkpoints": {"engine": "criu"}}
        return lab.playbook(
            "nodemend.hpc.site", "-i", directory / "more.ini", *arguments, variables=variables | more, **options
        )

    return play


@pytest.fixture(scope="module")
def cluster(lab_machine, site):
    return Cluster(lab_machine)


def test_check_mode_installs_no_python_and_says_that_it_is_needed(lab_machine, site):
    said = site("--check", check=False).stdout
    assert "is Python 3.9, needs 3.11" in said
    assert changes(said) == 0
    assert not lab_machine.ok("head", "command -v python3.11")


def test_the_roles_install_what_each_host_lacks(lab_machine, site, cluster):
    site()
    story.all_are_ready(cluster, lab_machine.nodes)
    installed = {host: set(lab_machine.sh(host, "rpm --query --all --queryformat='%{name} '").split()) for host in EL}
    assert installed["head"] == {"python3.11", "openmpi", "openmpi-devel"}
    assert {"python39", "nftables", "libnl3"} <= installed["n3"]
    assert not any("criu" in each for each in installed.values())
    versions = "import sqlite3, sys; print(*sys.version_info[:2], sqlite3.sqlite_version)"
    assert lab_machine.on("head", "/opt/nodemend/current/bin/python", "-c", versions).stdout == "3 11 3.34.1\n"
    assert changes(site().stdout) == 0


@pytest.mark.parametrize("node", ["n1", "n3", "n4"])
def test_a_leak_and_a_repair(cluster, node):
    story.a_job_leaks(cluster, node)
    story.a_lost_share_is_gated_and_repaired(cluster, node)


def test_open_mpi_4_runs_through_firewalld(cluster):
    job = Job(
        cluster,
        *TWO_NODES,
        "--tasks-per-node=2",
        "--nodelist=n[1-2]",
        "--time=90s",
        "--",
        "mpirun",
        "python3",
        "ring.py",
        40,
    )
    job.wait_for_end()
    assert job.output().endswith("from 4 ranks\n")


def test_a_job_is_rescued_onto_the_node_that_is_like_its_own(lab_machine, cluster):
    cluster.nodemend("drain", "n[2-4]", "--reason", "to start on n1")
    job = counter(cluster)
    cluster.nodemend("resume", "n[2-4]")
    job.checkpoint()
    lab_machine.kill("n1")
    assert job.wait_for_restore()["nodes"] == ["n2"]
    expect_unbroken_count(job)


def test_the_other_roles_that_install(lab_machine, site, tmp_path):
    lab, only = lab_machine, "--limit=n2"
    ulfm = {"openmpi_version": "5.0.7", **source_double("openmpi", tmp_path)}
    assert changes(apply(lab, "openmpi", only, **ulfm)) > 0
    assert lab.ok("n2", "rpm --query gcc-c++ hwloc-devel && test -e /etc/modulefiles/openmpi/5.0.7")

    rpm = tmp_path / "criu.rpm"
    rpm.write_bytes(lab.path("n2", "/shared/rpms/noarch/criu-3.18-1.noarch.rpm").read_bytes())
    assert [changes(apply(lab, "criu", only, criu_package_files=[str(rpm)])) > 0 for _ in range(2)] == [True, False]

    assert changes(apply(lab, "packages", only, "--check", packages_wanted=["nfs-utils"])) > 0
    assert not lab.ok("n2", "rpm --query nfs-utils")
    apply(lab, "packages", only, packages_wanted=["nfs-utils"])
    assert lab.ok("n2", "command -v mount.nfs")
    assert (
        "no-such" in apply(lab, "packages", only, check=False, packages_wanted=["no-such", "tar"]).partition("fatal")[2]
    )
