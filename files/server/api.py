"""How a feature declares a route, and what every request goes through."""

from __future__ import annotations

import json
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_type_hints

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import TypeAdapter, ValidationError

from ...plugins.module_utils.errors import NodemendError, Refused
from ...plugins.module_utils.records import to_json
from ..common.messages.agent import Duty
from .cluster import Cluster
from .credentials import Caller
from .nodes import Node

MAX_REQUEST = 16 << 20
Audience = Literal["anyone", "user", "operator", "host"] | Duty
H = TypeVar("H", bound=Callable[..., Awaitable[object]])
log = logging.getLogger(__name__)


@dataclass
class Call:
    """One request, by a caller whom the route admits. On a route for `anyone`, a stranger has no name."""

    cluster: Cluster
    caller: Caller
    request: web.Request

    def __getitem__(self, name: str) -> str:
        """A parameter of the path."""
        return self.request.match_info[name]

    @property
    def node(self) -> Node:
        """The calling host: the only one that it may speak for."""
        if node := self.cluster.nodes.hosts.get(self.caller.name):
            return node
        raise Refused(403, f"{self.caller.name} is not a node of this cluster")


@dataclass(frozen=True)
class Route:
    """`handler(call)`, or with a second parameter named `body` or `query`, whose annotation validates it."""

    method: str
    path: str
    allow: tuple[Audience, ...]
    handler: Callable[..., Awaitable[object]]
    source: str | None
    schema: TypeAdapter[Any] | None


ROUTES: list[Route] = []


def route(method: str, path: str, *allow: Audience) -> Callable[[H], H]:
    """Declare a route. Its handler returns plain data, dataclasses or an aiohttp response, or raises NodemendError."""

    def declare(handler: H) -> H:
        hints = get_type_hints(handler)
        source = next((name for name in ("body", "query") if name in hints), None)
        ROUTES.append(Route(method, path, allow, handler, source, TypeAdapter(hints[source]) if source else None))
        return handler

    return declare


def explain(error: ValidationError) -> str:
    """The first problem, in one line."""
    first = error.errors(include_url=False, include_input=False)[0]
    where = ".".join(map(str, first["loc"]))[:200] or "the request"
    return f"{where}: {'unknown key' if first['type'] == 'unexpected_keyword_argument' else first['msg']}"


def application(cluster: Cluster) -> web.Application:
    """All declared routes."""
    app = web.Application(client_max_size=MAX_REQUEST, middlewares=[_errors_as_json])
    for each in ROUTES:
        app.router.add_route(each.method, each.path, _serve(cluster, each))
    return app


def _serve(cluster: Cluster, declared: Route) -> Handler:
    async def serve(request: web.Request) -> web.StreamResponse:
        call = Call(cluster, _admit(cluster, request, declared.allow), request)
        if declared.schema:
            data = dict(request.query) if declared.source == "query" else await _read_json(request)
            try:
                argument = declared.schema.validate_python(data)
            except ValidationError as error:
                raise Refused(400, explain(error)) from None
            result = await declared.handler(call, argument)
        else:
            result = await declared.handler(call)
        response = result if isinstance(result, web.StreamResponse) else _json(200, result)
        await cluster.store.durable()
        return response

    return serve


def _admit(cluster: Cluster, request: web.Request, allow: tuple[Audience, ...]) -> Caller:
    if header := request.headers.get("Authorization"):
        secret = header.removeprefix("Bearer ")
        caller = cluster.credentials.identify(secret)
        if caller is None:
            cluster.follow_grants()
            caller = cluster.credentials.identify(secret)
    else:
        caller = next(filter(None, (identify(request) for identify in cluster.authenticators)), None)
    if "anyone" in allow:
        return caller or Caller("")
    if caller is None:
        raise Refused(401, "not signed in: the credential is missing, wrong, expired or revoked")
    audiences = {*caller.duties, "host" if caller.uid is None else "user", "operator" if caller.operator else ""}
    if audiences.isdisjoint(allow):
        raise Refused(403, f"this is for {' or '.join(allow)} callers only, and {caller.name} is none")
    return caller


async def _read_json(request: web.Request) -> object:
    try:
        if (request.content_length or 0) > MAX_REQUEST:
            raise web.HTTPRequestEntityTooLarge(MAX_REQUEST, 0)
        return json.loads(await request.read())
    except web.HTTPRequestEntityTooLarge:
        raise Refused(413, f"the request is larger than {MAX_REQUEST >> 20} MiB") from None
    except (ValueError, RecursionError) as error:
        raise Refused(400, f"the request is not JSON: {error}") from None


def _json(status: int, data: object) -> web.Response:
    return web.Response(status=status, body=to_json(data).encode(), content_type="application/json")


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except NodemendError as error:
        return _json(error.status if isinstance(error, Refused) else 400, {"error": str(error)})
    except web.HTTPError as error:
        response = _json(error.status, {"error": f"{request.method} {request.path[:200]}: {error.reason.lower()}"})
        if "Allow" in error.headers:
            response.headers["Allow"] = error.headers["Allow"]
        return response
    except (web.HTTPException, ConnectionError):
        raise
    except Exception:
        log.exception("%s %s failed", request.method, request.path)
        return _json(500, {"error": "the server failed on this request; its log says why"})
