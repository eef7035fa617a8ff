"""One login to a BMC's Redfish service, over TLS that is always verified. Only the worker imports this."""

from __future__ import annotations

import contextlib
import hashlib
import ssl
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from ..errors import NodemendError

ROOT = "/redfish/v1/"
LOGOUT_SECONDS = 3
Resource = dict[str, Any]


class _Adapter(HTTPAdapter):
    """With a fingerprint, it talks to that certificate and no other. A busy BMC is asked again, but only to read."""

    def __init__(self, fingerprint: str | None) -> None:
        self._fingerprint = fingerprint
        busy = Retry(3, connect=0, other=0, status_forcelist=(429, 503), backoff_factor=0.5, raise_on_status=False)
        super().__init__(max_retries=busy)

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, **options, assert_fingerprint=self._fingerprint)


class Session:
    """Use it with `with`. It follows no redirect and no link to another host, which would get the password."""

    def __init__(self, login: dict[str, Any]) -> None:
        self._login, self._url = login, urlsplit(login["address"])
        self._http = requests.Session()
        self._http.trust_env = False
        self._http.verify = False if login["fingerprint"] else login["ca_file"] or True
        self._http.mount("https://", _Adapter(login["fingerprint"]))
        self._http.headers.update({"Accept": "application/json", "OData-Version": "4.0"})
        self._own = ""
        self.root: Resource = {}

    def __enter__(self) -> Session:
        user, password = self._login["user"], self._login["password"]
        self.root = self.get(ROOT)
        if sessions := link(self.root.get("Links"), "Sessions"):
            reply = self._send("POST", sessions, json={"UserName": user, "Password": password})
            if token := reply.headers.get("X-Auth-Token"):
                self._http.headers["X-Auth-Token"], self._own = token, reply.headers.get("Location", "")
                return self
            if reply.status_code not in (404, 405, 501):
                _expect_success(reply)
        self._http.auth = (user.encode(), password.encode())
        return self

    def __exit__(self, *_: object) -> None:
        if self._own:  # A BMC has few sessions.
            with contextlib.suppress(Exception):
                self._send("DELETE", self._own, timeout=LOGOUT_SECONDS)

    def get(self, path: str, *, optional: bool = False) -> Resource:
        """An `optional` resource is empty where the BMC has no link to it, or lacks what it links to."""
        if optional and not path:
            return {}
        reply = self._send("GET", path)
        if optional and reply.status_code in (404, 405, 501):
            return {}
        _expect_success(reply)
        with contextlib.suppress(ValueError):
            if isinstance(resource := reply.json(), dict):
                return resource
        raise NodemendError(f"{path} is no Redfish resource")

    def post(self, path: str, body: Resource) -> None:
        """Ask for an action."""
        _expect_success(self._send("POST", path, json=body))

    def members(self, collection: Resource) -> Iterator[Resource]:
        """From all its pages. Those that it only links to are fetched."""
        visited = set()
        while True:
            for member in collection.get("Members") or ():
                yield member if len(member) > 1 else self.get(member["@odata.id"], optional=True)
            if not (following := collection.get("Members@odata.nextLink")) or following in visited:
                return
            visited.add(following)
            collection = self.get(following, optional=True)

    def _send(self, method: str, path: str, **options: Any) -> requests.Response:
        target = urlsplit(path)._replace(scheme="https", netloc=self._url.netloc, fragment="")
        try:
            return self._http.request(method, target.geturl(), allow_redirects=False, **options)
        except requests.exceptions.SSLError as error:
            raise NodemendError(self._distrust(error)) from None
        except requests.ConnectionError as error:
            raise NodemendError(_cause(error)) from None

    def _distrust(self, error: Exception) -> str:
        """Says which certificate the BMC showed, so that an operator can compare it and pin it."""
        try:
            shown = ssl.get_server_certificate((self._url.hostname or "", self._url.port or 443))
        except OSError:
            return f"TLS failed: {_cause(error)}"
        seen = hashlib.sha256(ssl.PEM_cert_to_DER_cert(shown)).hexdigest()
        problem = "is not the pinned one" if self._login["fingerprint"] else f"is not trusted ({_cause(error)})"
        return f"its certificate {problem}; if it is the BMC's own, set fingerprint to {seen}"


def link(resource: Resource | None, name: str) -> str:
    """The path that a property links to, or nothing."""
    return str(((resource or {}).get(name) or {}).get("@odata.id") or "")


def _cause(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(getattr(error, "verify_message", None) or getattr(error, "strerror", None) or error)


def _expect_success(reply: requests.Response) -> None:
    if 200 <= reply.status_code < 300:
        return
    if reply.status_code == 401:
        raise NodemendError("it refuses the user or the password")
    said = reply.reason
    with contextlib.suppress(ValueError, LookupError, TypeError):
        error = reply.json()["error"]
        said = error.get("message") or said
        said = error["@Message.ExtendedInfo"][0]["Message"]
    raise NodemendError(
        f"it answers {reply.status_code} to {reply.request.method} {reply.request.path_url}: {said:.200}"
    )
