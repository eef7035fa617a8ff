"""The OpenAPI description, made from the routes' own declarations so that it cannot drift from them."""

import ast
import asyncio
import functools
import inspect
import itertools
import re
from pathlib import Path
from typing import Any, get_type_hints

from aiohttp import web
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from ...plugins.module_utils.yaml_file import read_yaml
from . import api
from .api import MAX_REQUEST, ROUTES, Call, Route

PREFIX = "/v1/"
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_PATH_PARAMETERS = {
    "job": {"pattern": "^[0-9]{1,15}(_[0-9]{1,15})?$", "description": "`17`, or `17_3` for task 3 of array 17."},
    "attempt": {"pattern": r"^[0-9]+\.[0-9]+$", "description": "`JOB.ATTEMPT`."},
    "sha256": {"pattern": "^[0-9a-f]{64}$"},
}
_REFUSAL = {
    "description": "A refusal: 400 bad input, 401 not signed in, 403 not allowed, 404 not there, 413 too large.",
    "content": {
        "application/json": {
            "schema": {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
        }
    },
}


class DescriptionRoutes:
    @api.route("GET", "/v1/openapi.json", "user")
    async def openapi(self, call: Call) -> dict[str, Any]:
        """Get this description."""
        return await asyncio.to_thread(_describe)


@functools.cache
def _describe() -> dict[str, Any]:
    """The document, for the routes under /v1/. It takes a while, for it reads the messages' source."""
    version = read_yaml(str(Path(__file__).parents[2] / "galaxy.yml"))["version"]
    routes = [route for route in ROUTES if route.path.startswith(PREFIX)]
    adapters: list[Any] = []
    for route in routes:
        if route.source == "body":
            adapters.append(((route, "body"), "validation", route.schema))
        if not _is_raw(answer := _answer(route)):
            adapters.append(((route, "answer"), "validation", TypeAdapter(answer)))
    found, shared = TypeAdapter.json_schemas(
        adapters, ref_template="#/components/schemas/{model}", schema_generator=_Documented
    )
    schemas: dict[Any, JsonSchemaValue] = {key: schema for (key, _), schema in found.items()}
    paths: dict[str, dict[str, Any]] = {}
    for route in sorted(routes, key=lambda route: route.path):
        operation = _operation(route, schemas.get((route, "body")), schemas.get((route, "answer")))
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "Nodemend", "version": version, "description": f"JSON of up to {MAX_REQUEST >> 20} MiB."},
        "paths": paths,
        "components": {
            "schemas": shared.get("$defs", {}),
            "responses": {"Refusal": _REFUSAL},
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, body: JsonSchemaValue | None, answer: JsonSchemaValue | None) -> dict[str, Any]:
    subject = route.handler.__qualname__.partition("Routes")[0].lower()
    content = {"application/json": {"schema": answer}} if answer is not None else _BYTES
    responses: dict[str, Any] = {"200": {"description": "Done, and on the disk.", "content": content}}
    if _answer(route) is web.FileResponse:
        responses["206"] = {"description": "The `Range` that was asked for.", "content": _BYTES}
        responses["416"] = {"description": "The `Range` starts past the end."}
    elif answer is None:
        del responses["200"]["content"]
    operation = {
        "operationId": f"{subject}_{route.handler.__name__}",
        "tags": [subject],
        "summary": " ".join((route.handler.__doc__ or "").split()),
        "description": f"For: {', '.join(route.allow)}.",
        "security": [] if "anyone" in route.allow else [{"bearer": []}],
        "parameters": _parameters(route),
        "responses": responses | {"default": {"$ref": "#/components/responses/Refusal"}},
    }
    if body is not None:
        operation["requestBody"] = {"required": True, "content": {"application/json": {"schema": body}}}
    elif route.method == "PUT":
        operation["requestBody"] = {"content": _BYTES}
    if route.source == "query" and (about := _query(route).get("description")):
        operation["description"] = f"{about}\n\n{operation['description']}"
    return operation


def _parameters(route: Route) -> list[dict[str, Any]]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string", **_PATH_PARAMETERS.get(name, {})}}
        for name in re.findall(r"{(\w+)}", route.path)
    ]
    query = _query(route) if route.source == "query" else {}
    for name, schema in query.get("properties", {}).items():
        # A query has no null: the parameter is left out.
        choices = [choice for choice in schema.pop("anyOf", ()) if choice != {"type": "null"}]
        schema = {key: value for key, value in schema.items() if value is not None}
        schema |= choices[0] if len(choices) == 1 else {"anyOf": choices} if choices else {}
        parameters.append(
            {"name": name, "in": "query", "required": name in query.get("required", ()), "schema": schema}
        )
    return parameters


def _query(route: Route) -> JsonSchemaValue:
    assert route.schema
    return route.schema.json_schema(schema_generator=_Documented)


def _answer(route: Route) -> Any:
    return get_type_hints(route.handler)["return"]


def _is_raw(answer: Any) -> bool:
    return isinstance(answer, type) and issubclass(answer, web.StreamResponse)


class _Documented(GenerateJsonSchema):
    """Adds the docstrings of messages and their fields. Pydantic's own way would read them at every start."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> JsonSchemaValue:
        result = super().dataclass_schema(schema)
        (definition,) = ast.parse(inspect.getsource(schema["cls"])).body
        assert isinstance(definition, ast.ClassDef)
        if about := ast.get_docstring(definition):
            result["description"] = about
        for statement, after in itertools.pairwise(definition.body):
            match statement, after:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(about))):
                    result["properties"].get(name, {})["description"] = about
        return result
