"""How a page is declared, guarded and drawn."""

import contextlib
import functools
import hashlib
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar, get_type_hints
from urllib.parse import urlencode

import jinja2
from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from ....plugins.module_utils.errors import NodemendError, Refused
from ..access.browsers import WALL
from ..api import Call, explain, route
from .filters import FILTERS

HERE = Path(__file__).parent
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
Context = dict[str, Any]
View = TypeVar("View", bound=Callable[..., Awaitable[Context]])


@functools.cache
def static_files() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted((HERE / "static").iterdir())}


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE / "templates"),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= FILTERS
    edition = hashlib.sha256(b"".join(static_files().values())).hexdigest()[:12]
    templates.globals |= {"edition": edition, "address": address}
    return templates


def address(path: str, **query: object) -> str:
    """A link with those parameters that are set."""
    given = urlencode({key: value for key, value in query.items() if value})
    return f"{path}?{given}" if given else path


def render(call: Call, template: str, context: Context, status: int = 200, problem: str = "") -> web.Response:
    caller = call.caller
    viewer: Context = {"caller": caller if caller.name else None, "wall": caller == WALL, "path": call.request.path}
    viewer |= {"typed": call.request.query, "problem": problem}
    text = _templates().get_template(template).render(now=time.time(), **viewer, **context)
    return web.Response(
        status=status, body=text.encode(errors="replace"), content_type="text/html", charset="utf-8", headers=HEADERS
    )


def page(path: str, template: str) -> Callable[[View], View]:
    """Declare a page for users. As with a route, the annotation of the view's `query` validates it.

    A query that is refused leaves the user on the page, which then says why and leaves out the part at fault.
    """

    def declare(view: View) -> View:
        hint = get_type_hints(view).get("query")
        schema = hint and TypeAdapter(hint)

        async def look(group: object, call: Call, given: dict[str, str]) -> Context:
            try:
                return await view(group, call, *([schema.validate_python(given)] if schema else []))
            except ValidationError as error:
                raise NodemendError(explain(error)) from None

        async def serve(group: object, call: Call) -> web.Response:
            if call.caller.uid is None:
                return render(call, "sign_in.html", {}, 401)
            # A form sends its empty fields too.
            given = {key: value.strip() for key, value in call.request.query.items() if value.strip()}
            try:
                return render(call, template, await look(group, call, given))
            except NodemendError as error:
                problem, status = str(error), error.status if isinstance(error, Refused) else 400
            if given and status != 403 and template != "error.html":
                for left_out in (*([key] for key in list(given)[:10]), given):
                    with contextlib.suppress(NodemendError):
                        rest = {key: value for key, value in given.items() if key not in left_out}
                        return render(call, template, await look(group, call, rest), status, problem)
            return render(call, "error.html", {"message": problem}, status)

        serve.__qualname__ = view.__qualname__
        route("GET", path, "anyone")(serve)
        return view

    return declare
