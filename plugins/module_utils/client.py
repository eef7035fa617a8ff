"""The server's API, as agents, modules and the command call it."""

from __future__ import annotations

import http.client
import json
import os
import select
import ssl
import time
from collections.abc import Iterator, Mapping
from typing import Any, Callable
from urllib.parse import unquote, urlencode, urlsplit

from .errors import NodemendError, Refused, Unreachable


def backoff(longest: float = 5) -> Iterator[float]:
    """Ever longer pauses, with jitter so that many callers do not come back as one."""
    import random

    pause = 0.1
    while True:
        yield pause * random.uniform(0.5, 1.5)
        pause = min(pause * 2, longest)


def read_secret(path: str) -> str:
    """The credential or token in a file."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read(4096).strip()
    except OSError as error:
        raise NodemendError(f"cannot read {path}: {error.strerror}") from None


def trust(ca: str) -> ssl.SSLContext:
    """Trust in the cluster's CA and in nobody else."""
    try:
        return ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise NodemendError(f"cannot load the CA certificate {ca}: {error.strerror}") from None


class Client:
    """One connection, kept alive. Each thread needs its own.

    `secret` is asked at every request, so a credential can be replaced under a running program; or, with
    `keep_secret`, after so many seconds and for each new connection. An unreachable server is tried again for
    `patience` seconds, which is safe because every request has its effect once. `server` may be several URLs with
    commas between them, and `self.server` is then the one that was last found to lead.
    """

    def __init__(
        self,
        server: str,
        ca: str,
        secret: Callable[[], str],
        *,
        patience: float = 0,
        proxy: str | None = None,
        keep_secret: float = 0,
    ) -> None:
        self.server, self.patience = server, patience
        self._ca, self._secret, self._proxy = ca, secret, proxy
        self._servers = None
        if len(urls := server_urls(server)) > 1:
            from .servers import TAKEOVER, servers_at

            self._servers, self.server, self.patience = servers_at(urls), urls[0], patience and patience + TAKEOVER
        self._connection: http.client.HTTPSConnection | None = None
        self._keep_secret, self._kept, self._kept_until = keep_secret, "", 0.0

    def get(self, path: str, *, timeout: float = 30, **query: object) -> Any:
        """The decoded answer. Parameters that are None are left out."""
        given = urlencode({key: value for key, value in query.items() if value is not None}, errors="replace")
        return json.loads(self.send("GET", f"{path}?{given}" if given else path, timeout=timeout))

    def post(self, path: str, body: object = None, *, timeout: float = 30, held: float = 0) -> Any:
        """The decoded answer to a body of plain data or dataclasses. The server may hold it back for `held` seconds."""
        data = json.dumps({} if body is None else body, default=vars, separators=(",", ":")).encode()
        return json.loads(
            self.send("POST", path, data, {"Content-Type": "application/json"}, timeout=timeout, held=held)
        )

    def send(
        self,
        method: str,
        path: str,
        data: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        timeout: float = 30,
        held: float = 0,
    ) -> bytes:
        """The answer's bytes. Raises Refused or Unreachable."""
        give_up, pauses = time.monotonic() + self.patience, backoff(2)
        while True:
            try:
                return self._exchange(method, path, data, headers or {}, timeout, held)
            except Unreachable:
                if time.monotonic() >= give_up:
                    raise
            time.sleep(next(pauses))

    def close(self) -> None:
        """Drop the connection; the next request opens another."""
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _exchange(
        self, method: str, path: str, data: bytes | None, headers: Mapping[str, str], timeout: float, held: float
    ) -> bytes:
        self._drop_if_closed()
        if self._servers and (not self._connection or self.server != self._servers.urls[0]):
            self.close()
            # Before the secret, since a ticket is good only with the leader that gave it.
            (self.server, self._connection), self._kept_until = self._servers.find(self._open), 0
        if not self._connection or time.monotonic() >= self._kept_until:
            self._kept, self._kept_until = self._secret(), time.monotonic() + self._keep_secret
        secret = self._kept
        if not (secret.isascii() and secret.isprintable()):
            raise NodemendError("the token holds characters that no token has; copy it again")
        try:
            connection = self._connect(timeout)
            connection.request(method, path, data, {"Authorization": f"Bearer {secret}", **headers})
            if self._servers:
                self._servers.await_answer(self.server, connection, self._open, held)
            response = connection.getresponse()
            content = response.read()
            if self._servers and not self._servers.is_current(response):
                raise ConnectionError("it leads no more")
        except ssl.SSLCertVerificationError as error:
            self.close()
            raise NodemendError(f"{self.server} is not trusted by {self._ca}: {error.verify_message}") from None
        except (OSError, http.client.HTTPException) as error:
            self.close()
            raise Unreachable(f"cannot reach the server at {self.server}: {error}") from None
        if response.status < 400:
            return content
        if self._servers and response.status == 503:
            self.close()
        ours = response.getheader("Content-Type", "").startswith("application/json")
        message = (
            json.loads(content)["error"] if ours else f"{self.server} answered {response.status} {response.reason}"
        )
        raise Unreachable(message) if response.status > 500 else Refused(response.status, message)

    def _drop_if_closed(self) -> None:
        """An idle connection that has something to read has been closed by the server."""
        if self._connection and self._connection.sock:
            idle = select.poll()
            idle.register(self._connection.sock, select.POLLIN)
            if not idle.poll(0):
                return
        self.close()

    def _connect(self, timeout: float) -> http.client.HTTPSConnection:
        if self._connection:
            self._connection.sock.settimeout(timeout)
            return self._connection
        self._connection = self._open(self.server, timeout)
        return self._connection

    def _open(self, url: str, timeout: float) -> http.client.HTTPSConnection:
        host, port = https_address(url)
        if self._proxy:
            return _tunnel(self._proxy, host, port, timeout, trust(self._ca))
        return http.client.HTTPSConnection(host, port, timeout=timeout, context=trust(self._ca))


def server_urls(text: str) -> tuple[str, ...]:
    """The URL of each server, vetted."""
    urls = tuple(dict.fromkeys(url.strip() for url in text.split(",")))
    for url in urls:
        https_address(url)
    return urls


def https_address(url: str) -> tuple[str, int]:
    """The host and port of the server's URL."""
    if (address := _address(url, 443)) and urlsplit(url).scheme == "https":
        return address
    raise NodemendError(f"the server's address is {url!r}; write it like https://head:7411")


def proxy_address(url: str) -> tuple[str, int]:
    """The same of a proxy's URL, which may hold a password and so is never shown."""
    if address := _address(url, 80):
        return address
    raise NodemendError("the proxy's address is not a URL; write it like http://proxy:3128")


def _address(url: str, default_port: int) -> tuple[str, int] | None:
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.hostname.isprintable() and parts.hostname.encode("idna"):
            return parts.hostname, parts.port or default_port
    except ValueError:
        pass
    return None


def _tunnel(proxy: str, host: str, port: int, timeout: float, context: ssl.SSLContext) -> http.client.HTTPSConnection:
    import base64

    address, parts, headers = proxy_address(proxy), urlsplit(proxy), {}
    if parts.username:
        login = unquote(f"{parts.username}:{parts.password or ''}").encode()
        headers["Proxy-Authorization"] = f"Basic {base64.b64encode(login).decode()}"
    connection = http.client.HTTPSConnection(*address, timeout=timeout, context=context)
    connection.set_tunnel(host, port, headers)
    return connection


def user_client(settings: Mapping[str, Any], *, patience: float = 10) -> Client:
    """A client that signs in as the calling user: with a token if there is one, else through the local agent."""
    from .local_socket import ask_agent

    def secret() -> str:
        if token := settings.get("token") or os.environ.get("NODEMEND_TOKEN"):
            return token.strip()
        if settings.get("token_file"):
            return read_secret(os.path.expanduser(settings["token_file"]))
        if settings.get("socket"):
            return str(ask_agent(settings["socket"], "ticket"))
        raise NodemendError("no way to sign in: set NODEMEND_TOKEN, or token_file or socket in the client's config")

    # A ticket lasts two minutes, or until the server restarts, which also ends the connection.
    return Client(
        settings["server"], settings["ca"], secret, patience=patience, proxy=settings.get("proxy"), keep_secret=10
    )
