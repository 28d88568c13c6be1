"""The API's paths. One table gives both their handlers and their OpenAPI description."""

from collections.abc import Callable
from http import HTTPStatus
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
    "/api/stops": Api.stops,
    "/api/sites": Api.sites,
    "/api/sites/{name}": Api.site,
    "/api/zones": Api.zones,
    "/api/zones/{name}": Api.zone,
    "/api/events": Api.events,
    "/api/rejects": Api.rejects,
    "/api/status": Api.status,
}
_ANY_NAME = r"{name:[\s\S]*}"  # a name may hold slashes and line breaks
_NAME_PARAMETER = {
    "name": "name",
    "in": "path",
    "required": True,
    "description": (
        "Percent-encoded. As clients tidy . and .. out of a path, it may be left empty and given as `?name=`."
    ),
    "schema": {"type": "string"},
}
_PROBLEMS = {"400": "A parameter is wrong.", "404": "Nothing has that name.", "503": "Kafka has not been read yet."}
_REFUSALS = {"401": {"description": "The token is missing or wrong."}, "403": {"description": "Another site asked."}}


def api_routes(api: Api) -> list[web.RouteDef]:
    async def get_description(_: web.Request) -> web.Response:
        return _respond(description())

    routes = [web.get(path.replace("{name}", _ANY_NAME), _handler(api, path)) for path in PATHS]
    routes.append(web.get("/api/openapi.json", get_description))
    return [*routes, web.route("*", "/api", _refuse), web.route("*", f"/api/{_ANY_NAME}", _refuse)]


async def _refuse(request: web.Request) -> web.Response:
    if request.method in ("GET", "HEAD"):
        return _respond(Problem(f"there is no {request.path}: see /api/openapi.json"), HTTPStatus.NOT_FOUND)
    response = _respond(Problem("the API answers only GET"), HTTPStatus.METHOD_NOT_ALLOWED)
    response.headers["Allow"] = "GET, HEAD"
    return response


def _handler(api: Api, path: str) -> Handler:
    answer = PATHS[path]
    query_type = get_type_hints(answer)["query"]

    async def handle(request: web.Request) -> web.Response:
        parameters = dict(request.query)
        path_arguments = []
        if "{name}" in path:
            path_arguments.append(request.match_info["name"] or parameters.pop("name", ""))
        try:
            query = convert(parameters, query_type, strict=False)
        except ValidationError as error:
            return _respond(Problem(f"{error}: see /api/openapi.json".replace("$.", "")), HTTPStatus.BAD_REQUEST)
        has_read_kafka = bool(api.feed.board.summary["at"])
        if not has_read_kafka and answer is not Api.status:
            trouble = api.feed.trouble or "the dashboard is still reading Kafka: try again"
            return _respond(Problem(trouble), HTTPStatus.SERVICE_UNAVAILABLE)
        try:
            return _respond(answer(api, query, *path_arguments), media_type=_media_type(path))
        except UnknownError as error:
            return _respond(Problem(str(error)), HTTPStatus.NOT_FOUND)

    return handle


def description() -> dict[str, Any]:
    """The API's OpenAPI document."""
    answer_types = [get_type_hints(answer)["return"] for answer in PATHS.values()]
    references, schemas = json.schema_components([Problem, *answer_types], ref_template="#/components/schemas/{name}")
    problem, *results = references
    failures = {status: _response(text, problem) for status, text in _PROBLEMS.items()} | _REFUSALS
    paths = {}
    for (path, answer), result in zip(PATHS.items(), results, strict=True):
        operation = {
            "operationId": answer.__name__,
            "summary": answer.__doc__,
            "parameters": _parameters(path),
            "responses": {"200": _response("The answer.", result, _media_type(path))} | failures,
        }
        paths[path] = {"get": operation}
    logins = {scheme: {"type": "http", "scheme": scheme} for scheme in ("bearer", "basic")}
    return {
        "openapi": "3.1.0",
        "info": {"title": "boundfor", "version": "1", "description": "Where each vehicle is bound for."},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": logins},
        "security": [{"bearer": []}, {"basic": []}, {}],
    }


def _parameters(path: str) -> list[dict[str, Any]]:
    query_type = get_type_hints(PATHS[path])["query"]
    fields = json.schema(query_type)["$defs"][query_type.__name__]["properties"]
    in_query = [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
    return [_NAME_PARAMETER, *in_query] if "{name}" in path else in_query


def _response(text: str, schema: object, media_type: str = "application/json") -> dict[str, Any]:
    return {"description": text, "content": {media_type: {"schema": schema}}}


def _media_type(path: str) -> str:
    return "application/geo+json" if path.endswith(".geojson") else "application/json"


def _respond(body: object, status: int = HTTPStatus.OK, media_type: str = "application/json") -> web.Response:
    return web.Response(body=json.encode(body), status=status, content_type=media_type)
