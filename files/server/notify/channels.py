"""Delivers one notice, by webhook or by mail."""

import asyncio
import base64
import email.utils
import html
import re
import smtplib
import socket
import ssl
from dataclasses import dataclass
from email.message import EmailMessage
from urllib.parse import unquote

import aiohttp

from .settings import Notify

TIMEOUT = 15
PASSING = (408, 425, 429)
"""The refusals below 500 that a later try may get past."""


@dataclass
class Notice:
    """Only `text` may hold what a user or a node wrote. `key` lets a receiver tell a repeat."""

    key: str
    subject: str
    text: str
    to: str = ""


class Undelivered(Exception):
    """`final` means that trying again is of no use."""

    def __init__(self, reason: object, *, final: bool = False) -> None:
        super().__init__(str(reason) or type(reason).__name__)
        self.final = final


async def post(settings: Notify, notice: Notice) -> None:
    """Send it as the incoming webhooks of Slack and Google Chat expect. No error names the URL, which is a secret."""
    if not settings.webhook:
        raise Undelivered("no webhook is set any more", final=True)
    # Escaped, so that a check's message cannot be a link or a mention. Only Slack takes a field besides `text`.
    body: dict[str, object] = {"text": html.escape(f"{notice.subject}\n{notice.text}", quote=False)}
    if re.match(r"https://hooks\.slack(?:-gov)?\.com/", settings.webhook):
        body["mrkdwn"] = False
    headers = {"Idempotency-Key": notice.key, "Content-Type": "application/json; charset=UTF-8"}
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT), trust_env=True) as session,
            session.post(settings.webhook, json=body, headers=headers, allow_redirects=False) as response,
        ):
            if response.status >= 300:
                said = _without_secrets(await response.content.read(4096), settings.webhook)
                final = response.status < 500 and response.status not in PASSING
                raise Undelivered(f"it answered {response.status}{f' ({said})' if said else ''}", final=final)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Undelivered(getattr(error, "strerror", None) or type(error).__name__) from None


def _without_secrets(answer: bytes, url: str) -> str:
    """The start of an answer, on one line. It may repeat the path that was asked for."""
    text = " ".join(answer.decode(errors="replace").split())
    parts = re.findall(r"[^/?&=:@]{4,}", url.partition("://")[2])
    for secret in sorted({*parts, *map(unquote, parts)}, key=len, reverse=True):
        text = text.replace(secret, "...")
    return text[:300]


async def mail(settings: Notify, notice: Notice) -> None:
    """Hand it to the mail server."""
    try:
        await asyncio.to_thread(_send_mail, settings, notice)
    except smtplib.SMTPRecipientsRefused as error:
        code, words = next(iter(error.recipients.values()))
        raise Undelivered(f"{code} {words.decode(errors='replace')}", final=code >= 500) from None
    except (smtplib.SMTPSenderRefused, smtplib.SMTPDataError) as error:
        raise Undelivered(error, final=error.smtp_code >= 550) from None
    except (OSError, UnicodeError) as error:
        raise Undelivered(error) from None


def _send_mail(settings: Notify, notice: Notice) -> None:
    smtp = settings.smtp
    if smtp is None:
        raise Undelivered("no mail server is set any more", final=True)
    host = socket.gethostname()
    message = EmailMessage()
    message["From"] = settings.mail_from or f"nodemend@{settings.mail_domain or host}"
    message["To"], message["Subject"] = notice.to, notice.subject
    message["Date"], message["Message-ID"] = email.utils.formatdate(), f"<{notice.key}@{host}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(notice.text, cte="quoted-printable")
    if smtp.security == "tls":
        context = ssl.create_default_context()
        connection: smtplib.SMTP = smtplib.SMTP_SSL(smtp.host, smtp.port or 0, host, timeout=TIMEOUT, context=context)
    else:
        connection = smtplib.SMTP(smtp.host, smtp.port or 0, host, TIMEOUT)
    with connection:
        if smtp.security == "starttls":
            connection.starttls(context=ssl.create_default_context())
        if smtp.user:
            _log_in(connection, smtp.user, smtp.password)
        connection.send_message(message)


def _log_in(connection: smtplib.SMTP, user: str, password: str) -> None:
    """smtplib takes only ASCII, where the mechanism PLAIN is defined for UTF-8."""
    if (user + password).isascii():
        connection.login(user, password)
        return
    connection.ehlo_or_helo_if_needed()
    code, words = connection.docmd("AUTH PLAIN", base64.b64encode(f"\0{user}\0{password}".encode()).decode())
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, words)
