"""The routes."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.openapi.utils import get_openapi
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.staticfiles import StaticFiles

from timbrel.audio.encoding import MEDIA_TYPES
from timbrel.server.gate import KEYED, Gate
from timbrel.server.limits import Limits
from timbrel.server.refusal import ErrorReply, Refusal
from timbrel.server.schema import Health, Model, ModelList, SpeechRequest, VoiceList
from timbrel.server.service import Service
from timbrel.server.speaking import Speaking
from timbrel.synthesiser import Synthesiser

PAGE = Path(__file__).parent / "page"
SPEECH = "/v1/audio/speech"


def create_app(
    models: Mapping[str, Synthesiser], api_key: str | None = None, limits: Limits | None = None
) -> FastAPI:
    """`models` by their ids; the first is the default."""
    service = Service(models, limits or Limits())

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        try:
            await service.warm_up()
            yield
        finally:
            service.close()

    # FastAPI's own docs pages load their scripts from elsewhere.
    app = FastAPI(
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        responses={"4XX": {"model": ErrorReply, "description": "A refusal, which says why"}},
    )
    app.add_middleware(Gate, api_key=api_key, metrics=service.metrics)
    app.mount("/page", StaticFiles(directory=PAGE))

    @app.exception_handler(HTTPException)
    async def refuse(_: Request, error: HTTPException) -> Response:
        response = Refusal(error.status_code, f"{error.detail}. See /docs.").response()
        response.headers.update(error.headers or {})
        return response

    audio: dict[str, Any] = {kind: {} for kind in (*MEDIA_TYPES.values(), "text/event-stream")}

    @app.post(SPEECH, response_class=Response, responses={200: {"content": audio}})
    async def create_speech() -> Response:
        """Speak a text. The audio is sent as it is made. The body is JSON, or a form with files."""
        return Speaking(service)

    @app.get("/v1/models")
    async def list_models() -> ModelList:
        """The models that are served, and the controls that each has."""
        return ModelList(data=service.catalogue.models())

    @app.get("/v1/models/{model:path}")
    async def get_model(model: str) -> Model:
        """One of them."""
        return service.catalogue.model(model)

    @app.get("/v1/audio/voices")
    async def list_voices() -> VoiceList:
        """Each model's voices, with the names of OpenAI's that stand for them."""
        return VoiceList(data=service.catalogue.voices())

    @app.get("/health")
    async def health() -> Health:
        """Answers once the models are ready. It needs no key."""
        return Health(open_requests=service.open_requests, max_requests=service.limits.requests)

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(PAGE / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return FileResponse(PAGE / "docs.html")

    description = _describe(app, service.limits, keyed=bool(api_key))
    app.openapi = lambda: description  # type: ignore[method-assign]
    return app


def _describe(app: FastAPI, limits: Limits, keyed: bool) -> dict[str, Any]:
    """FastAPI's description, with the body and the key, which it does not read itself."""
    description = get_openapi(title="Timbrel", version="v1", routes=app.routes)
    components = description["components"]
    body = SpeechRequest.model_json_schema(ref_template="#/components/schemas/{model}")
    body["properties"]["input"]["maxLength"] = limits.characters
    components["schemas"] |= body.pop("$defs") | {"SpeechRequest": body}
    content = {"schema": {"$ref": "#/components/schemas/SpeechRequest"}}
    description["paths"][SPEECH]["post"]["requestBody"] = {
        "required": True,
        "content": {"application/json": content, "multipart/form-data": content},
    }
    if keyed:
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path, methods in description["paths"].items():
            for operation in methods.values() if path.startswith(KEYED) else ():
                operation["security"] = [{"key": []}]
    return description
