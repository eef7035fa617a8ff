"""Webhook and mail, against receivers on loopback."""

import asyncio
import contextlib
import email
import email.policy
import signal
import ssl

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from ansible_collections.nodemend.hpc.files.server.notify import channels
from ansible_collections.nodemend.hpc.files.server.notify.settings import Notify
from ansible_collections.nodemend.hpc.plugins.module_utils import processes
from ansible_collections.nodemend.hpc.plugins.module_utils.records import build

from tests.integration.loopback import free_port, write_certificate
from tests.integration.repair_rig import AgentDouble, webhook_double
from tests.waiting import wait_for

LOGIN = {"user": "nodemend", "password": "open sesame"}


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.append((envelope.rcpt_tos, message["Subject"], message.get_content()))
        return "250 OK"


@contextlib.contextmanager
def mail_server(**options):
    box = Mailbox()
    controller = Controller(box, hostname="127.0.0.1", port=free_port(), ready_timeout=60, **options)
    controller.start()
    box.smtp = {"host": "127.0.0.1", "port": controller.port}
    try:
        yield box
    finally:
        controller.stop()


@pytest.fixture
def mailbox():
    with mail_server() as box:
        yield box


def send(smtp):
    notice = channels.Notice("key", "A subject", "Grüße\n.\n", "ops@example.org")
    asyncio.run(channels.mail(build(Notify, {"smtp": smtp}), notice))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Requiring AUTH")
@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_mail_and_its_password_go_only_to_a_trusted_server_over_tls(tmp_path, monkeypatch, security):
    write_certificate(tmp_path)
    context, logins = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), []
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")

    def authenticate(server, session, envelope, mechanism, login):
        logins.append({"user": login.login.decode(), "password": login.password.decode()})
        return AuthResult(success=logins[-1] == LOGIN, handled=False)

    options = {
        "starttls": {"tls_context": context, "require_starttls": True},
        "tls": {"ssl_context": context, "auth_require_tls": False},
    }
    with mail_server(authenticator=authenticate, auth_required=True, **options[security]) as box:
        smtp = {**box.smtp, **LOGIN, "security": security}
        with pytest.raises(channels.Undelivered, match="certificate verify failed"):
            send(smtp)
        assert logins == []
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        with pytest.raises(channels.Undelivered, match="535") as refusal:
            send({**smtp, "password": "wrong"})
        assert not refusal.value.final
        with pytest.raises(channels.Undelivered, match="535"):
            send({**smtp, "password": "Kennwört"})
        assert logins[-1]["password"] == "Kennwört"
        send(smtp)
    assert box == [(["ops@example.org"], "A subject", "Grüße\r\n.\r\n")]


def test_a_password_is_not_sent_to_a_server_that_offers_no_tls(mailbox):
    with pytest.raises(channels.Undelivered, match="STARTTLS"):
        send({**mailbox.smtp, **LOGIN})
    assert mailbox == []


def test_a_held_node_is_told_once_across_refusals_and_a_restart(make_loopback, mailbox):
    with webhook_double() as hook:
        hook.refusals = 10**6
        notify = {"webhook": hook.url, "mail_to": "ops@example.org", "smtp": mailbox.smtp}
        cluster = make_loopback(nodes=("n1",), server={"notify": notify, "repairs": {"verify": 0}})
        cluster.write_check("n1", "fan", "echo '<!channel> & fan'; exit 2")
        (failure,) = wait_for(lambda: cluster.events(kind="undelivered"), "the first refusal")
        assert "503" in failure["message"]
        assert "secret" not in failure["message"]
        wait_for(lambda: mailbox, "the mail")
        cluster.stop("server", signal.SIGKILL)
        hook.refusals = 0
        cluster.start("server")
        cluster.api.get("/v1/whoami")
        wait_for(lambda: hook.received, "the second try")
        cluster.nodemend("repairs", "test-notify")
        wait_for(lambda: len(hook.received) == 2 and "a test" in mailbox[-1][1], "the test notice")
    text = "fan: &lt;!channel&gt; &amp; fan; held for a person: the policy has no repair for it"
    assert hook.received[0]["text"] == f"Nodemend: n1 is held for a person\n{text}"
    assert "a test" in hook.received[1]["text"]
    assert mailbox[0][:2] == (["ops@example.org"], "Nodemend: n1 is held for a person")
    assert len(cluster.events(kind="held")) == 1


@pytest.mark.parametrize(("status", "final"), [(301, True), (400, True), (404, True), (429, False), (503, False)])
def test_a_webhook_is_tried_again_only_if_that_may_help(status, final):
    with webhook_double() as hook, pytest.raises(channels.Undelivered) as refusal:
        hook.refusals, hook.refusal = 1, status
        asyncio.run(channels.post(Notify(webhook=hook.url), channels.Notice("key", "A subject", "text")))
    assert (str(refusal.value), refusal.value.final) == (f"it answered {status} (no channel at /...)", final)


def test_operators_learn_why_a_webhook_refuses(make_loopback, mailbox):
    with webhook_double() as hook:
        hook.refusals, hook.refusal = 10, 404
        notify = {"webhook": hook.url, "mail_to": "ops@example.org", "smtp": mailbox.smtp}
        cluster = make_loopback(nodes=("n1",), server={"notify": notify})
        cluster.nodemend("repairs", "test-notify")
        wait_for(lambda: len(mailbox) == 2, "the test notice, and word of the webhook")
    (event,) = cluster.events(kind="undelivered")
    assert event["message"].endswith("it answered 404 (no channel at /...); it is given up")
    assert (mailbox[1][1], mailbox[1][2].strip()) == ("Nodemend: the webhook does not work", event["message"])
    assert hook.refusals == 9


def test_an_owner_gets_the_mail_that_was_asked_for(make_loopback, mailbox):
    cluster = make_loopback(nodes=("n1",), server={"notify": {"smtp": mailbox.smtp, "mail_domain": "example.org"}})
    name = "x\r\nBcc: eve@example.org"
    cluster.wait_for_job(cluster.submit("true", mail=["fail"]))
    smuggler = cluster.submit("true", mail=["end"], mail_to="a@example.org, eve@example.org")
    failed = cluster.submit("exit 3", mail=["fail"], mail_to="ann", name=name)
    array = cluster.submit("true", mail=["end"], mail_to="bo@example.com", array=[1, 2, 3])
    wait_for(lambda: len(mailbox) == 2, "both mails")

    rescued = cluster.submit(
        "test -e once || { touch once; echo $PPID up; sleep 600; }", mail=["recovery"], mail_to="cy"
    )
    cluster.wait_for_output(rescued, "up")
    (supervisor,) = [each for each in cluster.forks_of("n1") if each.pid == int(cluster.output(rescued).split()[0])]
    processes.send(supervisor, signal.SIGKILL)
    wait_for(lambda: len(mailbox) == 3, "the mail about the recovery")

    assert sorted(mail[:2] for mail in mailbox) == [
        (["ann@example.org"], f"Job {failed} ended: failed"),
        (["bo@example.com"], f"Job {array} ended"),
        (["cy@example.org"], f"Job {rescued} is running again"),
    ]
    assert "Name: x\\r\\nBcc: eve@example.org" in min(mailbox)[2]
    assert "is not one mail address" in cluster.events(job=smuggler, kind="undelivered")[0]["message"]


def test_a_run_of_failed_checkpoints_is_told_once(make_loopback, mailbox):
    """The node and the file server are doubles, since real ones need BTRFS."""
    with webhook_double() as hook:
        notify = {"smtp": mailbox.smtp, "webhook": hook.url, "events": ["checkpoint_failed"]}
        cluster = make_loopback(
            nodes=(), server={"notify": notify, "heartbeat": {"interval": 100, "grace": 100, "close_grace": 100}}
        )
        cluster.grant({"d0": ["compute", "storage"]})
        node, storage = AgentDouble(cluster, "d0"), {"root": "/srv", "results": {}}

        def obey(error=""):
            """Answer the file server's requests, and say that the job runs."""
            orders = node.orders()
            storage["results"] = {key: {"error": error} for key in orders["notices"].get("storage", {})}
            attempts = [
                {"job": order["job"], "attempt": order["attempt"], "phase": "running", "progress": {"done": "run"}}
                for order in orders["attempts"]
            ]
            extras = {"storage": storage, "checkpoints": {"engines": {"criu": ""}}}
            node.report(capacity={"slots": 1}, extras=extras, attempts=attempts)

        node.report()
        obey()
        job = cluster.submit("true", checkpoint={}, mail=["checkpoint_failed", "end"], mail_to="ann@example.org")
        wait_for(lambda: obey() or cluster.job(job)["volume"], "the job to run")
        for error in ("no space left", "read-only"):
            cluster.api.post(f"/v1/jobs/{job}/checkpoint")
            wait_for(
                lambda error=error: obey(error) or error in (cluster.job(job)["checkpoint_error"] or ""), "the failure"
            )
        assert cluster.job(job)["state"] == "running"
        # Mail goes out in order, so no second one about the first job can come after this one.
        last = cluster.submit("true", mail=["end"], mail_to="ann@example.org")
        cluster.api.post(f"/v1/jobs/{last}/cancel")
        wait_for(lambda: len(mailbox) >= 2 and len(hook.received) == 2, "the notices")
    assert [subject for _, subject, _ in mailbox] == [
        f"Job {job} could not be checkpointed",
        f"Job {last} ended: cancelled",
    ]
    assert "the file server: no space left" in mailbox[0][2]
    assert "read-only" in hook.received[1]["text"]
