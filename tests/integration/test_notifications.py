"""Webhook and mail, against receivers on loopback."""

import email
import email.policy
import signal

import pytest
from aiosmtpd.controller import Controller
from ansible_collections.nodemend.hpc.plugins.module_utils import processes

from tests.integration.loopback import free_port
from tests.integration.repair_rig import webhook_double
from tests.waiting import wait_for


@pytest.fixture
def mailbox():
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            message = email.message_from_bytes(envelope.content, policy=email.policy.default)
            self.append((envelope.rcpt_tos, message["Subject"], message.get_content()))
            return "250 OK"

    box = Mailbox()
    controller = Controller(box, hostname="127.0.0.1", port=free_port(), ready_timeout=60)
    controller.start()
    box.smtp = {"host": "127.0.0.1", "port": controller.port}
    yield box
    controller.stop()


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
