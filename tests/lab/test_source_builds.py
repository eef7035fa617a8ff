"""What the openmpi and blcr roles decide, and their one way of building, on a double of Open MPI's source."""

import pytest

from tests.lab.builds.helpers import apply, changes, refusal, source_double

PREFIX = "/opt/openmpi/5.0.7"


@pytest.fixture
def source(tmp_path):
    return {**source_double("openmpi", tmp_path), "openmpi_tools": [], "openmpi_libraries": []}


def record(lab, node, prefix=PREFIX):
    """Where it was built, and the flags."""
    builder, *flags = lab.sh(node, f"cat {prefix}/record").splitlines()
    return builder, flags


@pytest.mark.slow
def test_builds_once_and_again_only_for_other_flags(bare_lab, source):
    lab, source = bare_lab, {**source, "openmpi_version": "5.0.7"}
    assert changes(apply(lab, "openmpi", "--limit=n1,n2", "--check", **source)) > 0
    assert not lab.ok("n1", "test -e /opt/openmpi")

    apply(lab, "openmpi", "--limit=n1,n2", **source)
    first, flags = record(lab, "n1")
    assert flags == [f"--prefix={PREFIX}", "--with-ft=ulfm", "--enable-prte-prefix-by-default"]
    assert changes(apply(lab, "openmpi", "--limit=n1,n2", **source)) == 0

    apply(lab, "openmpi", "--limit=n3", **source)
    assert record(lab, "n2")[0] == record(lab, "n3")[0] == first

    lab.sh("n1", f"touch {PREFIX}/left-by-the-old-build")
    apply(lab, "openmpi", "--limit=n1", **source, openmpi_flags=["CFLAGS=-O2 $HOME; 'x'"])
    assert record(lab, "n1")[1][-1] == "CFLAGS=-O2 $HOME; 'x'"
    assert lab.sh("n1", f"ls {PREFIX} /usr/src").split() == [f"{PREFIX}:", "bin", "record", "/usr/src:"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "threads"), [("1.5.5", "mpi-threads opal-multi-threads"), ("1.6.5", "opal-multi-threads")]
)
def test_old_series_are_built_for_checkpoints(bare_lab, source, version, threads):
    source = {**source, "openmpi_version": version, "openmpi_blcr_prefix": f"/opt/blcr-for-{version}"}
    assert "run the blcr role first" in refusal(bare_lab, "openmpi", "--limit=n1", **source)
    bare_lab.write("n1", f"/opt/blcr-for-{version}/lib64/libcr.so", "")
    apply(bare_lab, "openmpi", "--limit=n1", **source)
    assert set(record(bare_lab, "n1", f"/opt/openmpi/{version}")[1][1:]) == {
        *("--with-ft=cr", "--enable-ft-thread", "--enable-mpirun-prefix-by-default"),
        *(f"--enable-{each}" for each in threads.split()),
        *(f"--with-blcr=/opt/blcr-for-{version}", f"--with-blcr-libdir=/opt/blcr-for-{version}/lib64"),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"openmpi_sha256": "0" * 64}, f"expected {'0' * 64}"),
        ({"openmpi_sha256": ""}, "needs the SHA-256"),
        ({"openmpi_tarball": "/nowhere.tar.gz"}, "is not a readable file on the controller"),
        ({"openmpi_patches": ["/nowhere.patch"]}, "/nowhere.patch is not a readable file"),
        ({"openmpi_version": "4.1.6"}, "give a release from 1.5 to 1.6.5"),
        ({"openmpi_version": "1.4.5"}, "give a release from 1.5 to 1.6.5"),
        ({"openmpi_prefix": "/usr/local"}, "holds files that this role did not install"),
        ({"openmpi_flags": ["--with-missing-library"]}, "configure: error: the library is missing"),
        ({"openmpi_flags": ["--with-ft=no"]}, "was built without fault tolerance"),
    ],
)
def test_a_bad_build_is_named_and_not_offered(bare_lab, source, change, message):
    output = apply(bare_lab, "openmpi", "--limit=n2", check=False, **{**source, "openmpi_version": "5.0.1", **change})
    assert message in output
    assert not bare_lab.ok("n2", "test -e /usr/share/modules/modulefiles/openmpi/5.0.1")


@pytest.mark.slow
def test_blcr_refuses_a_new_kernel(bare_lab):
    assert "use the role nodemend.hpc.criu here" in refusal(bare_lab, "blcr", "--limit=n1")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        ("2.6.32-754.el6.x86_64", "blcr-0.8.5 would be built"),
        ("3.7.1", "blcr-0.8.5 would be built"),
        ("3.7.2", "blcr-0.8.6_b4 would be built"),
        ("3.10.0-1160.el7.x86_64", "blcr-0.8.6_b4 would be built"),
        ("3.17.8-1-amd64", "blcr-0.8.6_b4 would be built"),
        ("3.18.0", "use the role nodemend.hpc.criu"),
    ],
)
def test_blcr_picks_the_release_for_the_kernel(bare_lab, tmp_path, kernel, expected):
    facts = {"kernel": kernel, "architecture": "x86_64", "os_family": "Debian", "python": {}}
    facts |= {"distribution": "Debian", "distribution_major_version": "13"}
    variables = {"ansible_facts": facts, "source_build_cache": str(tmp_path)}
    assert expected in apply(bare_lab, "blcr", "--limit=n1", "--check", check=False, **variables)
