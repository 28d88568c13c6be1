"""The API's paths. One table gives both their handlers and their OpenAPI description."""

from collections.abc import Callable
from typing import Any, get_type_hints

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import ValidationError, convert, json

from boundfor.stream.dashboard.answers import Problem
from boundfor.stream.dashboard.api import Api, UnknownError

PATHS: dict[str, Callable[..., object]] = {
    "/api/vehicles": Api.vehicles,
    "/api/vehicles.geojson": Api.vehicles_on_map,
    "/api/vehicles/{name}": Api.vehicle,
    "/api/sites": Api.sites,
    "/api/sites/{name}": Api.site,
    "/api/zones": Api.zones,
    "/api/zones/{name}": Api.zone,
    "/api/events": Api.events,
    "/api/rejects": Api.rejects,
    "/api/status": Api.status,
}
_NAME = "Percent-encoded. As clients tidy . and .. out of a path, it may be left empty and given as `?name=`."
_PROBLEMS = {"400": "A parameter is wrong.", "404": "Nothing has that name.", "503": "Kafka has not been read yet."}


def api_routes(api: Api) -> list[web.RouteDef]:
    async def get_description(_: web.Request) -> web.Response:
        return _respond(description())

    routes = [web.get(path.replace("{name}", r"{name:[\s\S]*}"), _handler(api, path)) for path in PATHS]
    return [*routes, web.get("/api/openapi.json", get_description)]


def _handler(api: Api, path: str) -> Handler:
    answer = PATHS[path]
    query_type = get_type_hints(answer)["query"]

    async def handle(request: web.Request) -> web.Response:
        asked = dict(request.query)
        name = [request.match_info["name"] or asked.pop("name", "")] if "{name}" in path else []
        try:
            query = convert(asked, query_type, strict=False)
        except ValidationError as error:
            return _respond(Problem(f"{error}: see /api/openapi.json".replace("$.", "")), 400)
        if answer is not Api.status and not api.feed.board.summary["at"]:
            return _respond(Problem(api.feed.trouble or "the dashboard is still reading Kafka: try again"), 503)
        try:
            return _respond(answer(api, query, *name), media_type=_media_type(path))
        except UnknownError as error:
            return _respond(Problem(str(error)), 404)

    return handle


def description() -> dict[str, Any]:
    hints = [get_type_hints(answer) for answer in PATHS.values()]
    types = [Problem, *(each["return"] for each in hints)]
    (problem, *results), schemas = json.schema_components(types, ref_template="#/components/schemas/{name}")
    problems = {status: _response(text, problem) for status, text in _PROBLEMS.items()}
    problems |= {
        "401": {"description": "The token is missing or wrong."},
        "403": {"description": "Another site asked."},
    }
    paths = {}
    for (path, answer), hint, result in zip(PATHS.items(), hints, results, strict=True):
        fields = json.schema(hint["query"])["$defs"][hint["query"].__name__]["properties"]
        parameters = [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
        if "{name}" in path:
            name = {"name": "name", "in": "path", "required": True, "description": _NAME, "schema": {"type": "string"}}
            parameters.insert(0, name)
        responses = {"200": _response("The answer.", result, _media_type(path))} | problems
        head = {"operationId": answer.__name__, "summary": answer.__doc__}
        paths[path] = {"get": head | {"parameters": parameters, "responses": responses}}
    logins = {scheme: {"type": "http", "scheme": scheme} for scheme in ("bearer", "basic")}
    return {
        "openapi": "3.1.0",
        "info": {"title": "boundfor", "version": "1", "description": "Where each vehicle is bound for."},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": logins},
        "security": [{"bearer": []}, {"basic": []}, {}],
    }


def _response(text: str, schema: object, media_type: str = "application/json") -> dict[str, Any]:
    return {"description": text, "content": {media_type: {"schema": schema}}}


def _media_type(path: str) -> str:
    return "application/geo+json" if path.endswith(".geojson") else "application/json"


def _respond(body: object, status: int = 200, media_type: str = "application/json") -> web.Response:
    return web.Response(body=json.encode(body), status=status, content_type=media_type)
