"""How a subject declares its routes, and what every request goes through."""

import json
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_type_hints

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import TypeAdapter, ValidationError

from ...plugins.module_utils.errors import NodemendError, Refused
from ...plugins.module_utils.messages import NAME
from ..common.messages.agent import Duty
from .access.credentials import Caller
from .encoding import encode
from .store.store import Store

MAX_REQUEST = 16 << 20
MAX_AT_ONCE = 1000
"""Requests of one user. One with a large body counts as several."""
_CHANGE_NOTHING = ("/v1/agent/vouch",)
Audience = Literal["anyone", "user", "operator", "host"] | Duty
Identify = Callable[[web.Request], Caller | None]
H = TypeVar("H", bound=Callable[..., Awaitable[object]])
log = logging.getLogger(__name__)
_PLAIN_WORDS = {"unexpected_keyword_argument": "unknown key", "string_unicode": "it must be text in UTF-8"}
_PATTERNS = {NAME: "it must be one name, of letters, digits, dots, dashes and underscores", r"\S": "it is blank"}


@dataclass
class Call:
    """One request, by a caller whom the route admits. On a route for `anyone`, a stranger has no name."""

    caller: Caller
    request: web.Request

    def __getitem__(self, name: str) -> str:
        """A parameter of the path."""
        return self.request.match_info[name]


@dataclass(frozen=True)
class Route:
    """The method `handler(call)`, or with a further parameter named `body` or `query`, whose type validates it."""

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
    words = _PLAIN_WORDS.get(first["type"]) or _PATTERNS.get(first.get("ctx", {}).get("pattern", ""), first["msg"])
    return f"{'.'.join(map(str, first['loc']))[:200] or 'the request'}: {words}"


def application(groups: Iterable[object], identify: Identify, store: Store) -> web.Application:
    """All declared routes, each bound to the one of `groups` whose method it is."""
    app = web.Application(client_max_size=MAX_REQUEST, middlewares=[_errors_as_json])
    by_class = {type(group).__qualname__: group for group in groups}
    under_way: Counter[str] = Counter()
    for each in ROUTES:
        group = by_class[each.handler.__qualname__.partition(".")[0]]
        app.router.add_route(each.method, each.path, _serve(each, group, identify, store, under_way))
    return app


def _serve(declared: Route, group: object, identify: Identify, store: Store, under_way: Counter[str]) -> Handler:
    changes = declared.method != "GET" and declared.path not in _CHANGE_NOTHING

    async def answer(call: Call) -> web.StreamResponse:
        arguments = []
        if declared.schema:
            data = dict(call.request.query) if declared.source == "query" else await _read_json(call.request)
            try:
                arguments.append(declared.schema.validate_python(data))
            except ValidationError as error:
                raise Refused(400, explain(error)) from None
        if changes and (trouble := store.room.trouble):
            raise Refused(507, trouble)
        result = await declared.handler(group, call, *arguments)
        response = result if isinstance(result, web.StreamResponse) else _json(200, result)
        await store.durable(unless_full=not changes)
        return response

    async def serve(request: web.Request) -> web.StreamResponse:
        call = Call(caller := _admit(identify(request), declared.allow), request)
        if caller.uid is None:
            return await answer(call)
        weight = 1 + (min(request.content_length or 0, MAX_REQUEST) >> 18 if declared.source == "body" else 0)
        # Followers of output leave room for a cancel.
        kind = f"{declared.method == 'GET'} {caller.name}"
        if under_way[kind] + weight > MAX_AT_ONCE:
            raise Refused(429, f"the server takes {MAX_AT_ONCE:,} requests of one user at once; try again with fewer")
        under_way[kind] += weight
        try:
            return await answer(call)
        finally:
            under_way[kind] -= weight

    return serve


def _admit(caller: Caller | None, allow: tuple[Audience, ...]) -> Caller:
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
    return web.Response(status=status, body=encode(data), content_type="application/json")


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
