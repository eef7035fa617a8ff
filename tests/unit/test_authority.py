"""The certificate authority, judged by real TLS handshakes."""

import contextlib
import ssl
from datetime import timedelta

import pytest
from ansible_collections.nodemend.hpc.files.server.access import certificate
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.plugin_utils import authority

NOW = authority.now()
NAMES = ["head", "10.0.0.1"]


@pytest.fixture
def shake_hands(tmp_path):
    def shake(server, trusted, name="head"):
        authority.save(tmp_path / "server.pem", server)
        serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        serving.load_cert_chain(tmp_path / "server.pem")
        calling = ssl.create_default_context(cadata=authority.text(trusted.certificate))
        calling.verify_flags |= ssl.VERIFY_X509_STRICT
        up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
        client, peer = calling.wrap_bio(down, up, server_hostname=name), serving.wrap_bio(up, down, server_side=True)
        for side in (client, peer):
            with contextlib.suppress(ssl.SSLWantReadError):
                side.do_handshake()
        client.do_handshake()
        return client.version()

    return shake


def test_the_server_is_trusted_under_its_names_and_by_its_own_authority_only(shake_hands):
    ours = authority.new_authority(None, NOW)
    server = authority.issue(ours, NAMES, NOW)
    assert all(shake_hands(server, ours, name) for name in NAMES)
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(server, ours, "other")
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(server, authority.new_authority(None, NOW))


def test_a_host_that_missed_two_changes_of_authority_still_connects(shake_hands):
    first = authority.new_authority(None, NOW)
    second = authority.new_authority(first, NOW)
    third = authority.new_authority(second, NOW)
    for trusted in (first, second, third):
        assert shake_hands(authority.issue(third, NAMES, NOW), trusted)
        assert authority.descends_from(third, authority.text(trusted.certificate))
    assert not authority.descends_from(first, authority.text(third.certificate))
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(authority.issue(first, NAMES, NOW), third)


def test_a_certificate_is_renewed_in_its_last_year_and_for_new_names():
    ours = authority.new_authority(None, NOW)
    server = authority.issue(ours, NAMES, NOW)
    assert authority.still_serves(server, ours, NAMES[::-1], NOW + timedelta(days=400))
    assert not authority.still_serves(server, ours, NAMES, NOW + timedelta(days=500))
    assert not authority.still_serves(server, ours, [*NAMES, "www"], NOW)
    assert not authority.still_serves(server, authority.new_authority(ours, NOW), NAMES, NOW)


def test_keys_are_private_and_a_damaged_file_is_named(tmp_path):
    path = tmp_path / "new" / "authority.pem"
    authority.save(path, authority.new_authority(None, NOW))
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    path.write_text(path.read_text()[:100])
    with pytest.raises(NodemendError, match="restore it from your backup"):
        authority.load(path)


def test_the_warning_comes_in_the_last_sixty_days():
    assert certificate.warning(61 * 86400, 0) is None
    assert "ends on 1970-03-01" in certificate.warning(59 * 86400, 0)
    assert "ended on" in certificate.warning(0, 1)
