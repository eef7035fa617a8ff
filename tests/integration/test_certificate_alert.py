from datetime import timedelta

from ansible_collections.nodemend.hpc.plugins.plugin_utils import authority

from tests.integration.loopback import Loopback


def test_a_certificate_near_its_end_raises_an_alert(tmp_path):
    cluster = Loopback(tmp_path, nodes=("n1",))
    long_ago = authority.now() - authority.SERVER_LIFE + timedelta(days=10)
    issuer = authority.new_authority(None, long_ago)
    authority.save(tmp_path / "server.pem", authority.issue(issuer, ["127.0.0.1"], long_ago))
    (tmp_path / "ca.pem").write_text(authority.text(issuer.certificate))
    cluster.configure("server", dict.fromkeys(("certificate", "private_key"), str(tmp_path / "server.pem")))
    with cluster:
        (alert,) = [event for event in cluster.events() if event["kind"] == "alert"]
    assert "run site.yml to renew it" in alert["message"]
