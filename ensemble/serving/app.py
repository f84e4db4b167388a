"""The routes."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import ClientDisconnect

from almen_runtime.answers.routing import Routing
from almen_runtime.errors import InputError, WorkError
from almen_runtime.prediction.base import BasePredictor
from almen_runtime.prediction.inputs import Inputs
from almen_runtime.prediction.reading import Reading
from almen_runtime.prediction.writers import records
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from ensemble.serving.batcher import Batcher
from ensemble.serving.feature_schema import example_of, with_feature_columns
from ensemble.serving.keys import check_key_count, key_warnings
from ensemble.serving.limits import BODY_SECONDS, Limits
from tune_almen.kinds import kind_of

_AS_FIELDS = {"--top-k": "top_k", "--abstain-below": "abstain_below", "--confidence and ": ""}


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)

    rows: Annotated[list[str | list[str | int | float | bool | None] | dict[str, Any]], Field(min_length=1)]
    """Each is a text, a list of the task's texts, options and features, or an object with the task's columns."""
    top_k: Annotated[int, Field(ge=1)] | None = None
    """Add each row's likeliest labels, with their probabilities."""
    abstain_below: Annotated[float, Field(ge=0, le=1)] | None = None
    """Give no prediction where the confidence is under this. It overrules a fitted rule, so 0 answers every row."""


class Prediction(BaseModel):
    """It also has the other columns of `tune-almen predict`, such as `probability_LABEL`."""

    model_config = ConfigDict(extra="allow")

    id: str
    prediction: str | float | list[str] | list[dict[str, Any]] | None
    confidence: float | None = None


class Reply(BaseModel):
    predictions: list[Prediction]
    warnings: list[str]


class Health(BaseModel):
    status: str
    kind: str
    columns: list[str]
    labels: list[str]
    waiting_rows: int
    limits: dict[str, int]


class Refusal(BaseModel):
    detail: str


def make_app(predictor: BasePredictor, limits: Limits) -> FastAPI:
    task, batcher = predictor.task, Batcher(predictor, limits)
    columns = task.inputs
    app = FastAPI(title="tune-almen", summary=f"An ensemble for a task of the kind {kind_of(task).title}.", version="1")
    refusals = {
        400: "The body is no JSON.",
        408: f"The body did not arrive within {BODY_SECONDS} seconds.",
        413: f"The request has more than {limits.max_bytes:,} bytes or {limits.rows_a_request:,} rows.",
        422: "The JSON is not what this task takes.",
        503: "The queue is full. Try again.",
    }

    def check_room(rows: int, size: int) -> None:
        if not batcher.has_room(rows, size):
            raise HTTPException(503, f"The queue is full, with {batcher.rows:,} rows. Try again.", {"Retry-After": "1"})

    @app.get("/health")
    async def health() -> Health:
        """It answers as soon as the models are loaded, and also while they work."""
        kind = kind_of(task)
        known = {"kind": kind.title, "columns": columns, "labels": list(kind.shown_labels(task))}
        return Health.model_validate({"status": "ok", "waiting_rows": batcher.rows, "limits": vars(limits), **known})

    # The body is read here and not by FastAPI, which would take in any size before it could be refused.
    content = {
        "application/json": {
            "schema": with_feature_columns(Question.model_json_schema(), task),
            "example": _example(task),
        }
    }

    @app.post(
        "/predict",
        response_model=Reply,
        responses={status: {"model": Refusal, "description": text} for status, text in refusals.items()},
        openapi_extra={"requestBody": {"required": True, "content": content}},
    )
    async def predict(request: Request) -> JSONResponse:
        """Label rows. The predictions are in their order."""
        check_room(1, 0)
        body = await _body(request, limits.max_bytes)
        question = _question(body, task)
        if len(question.rows) > limits.rows_a_request:
            raise HTTPException(413, f"The request has more than {limits.rows_a_request:,} rows. Send fewer at a time.")
        try:
            routing = predictor.routing(Routing(predictor.form.has_confidence, question.top_k, question.abstain_below))
            check_key_count(question.rows)
            inputs = Inputs(question.rows, task, Reading())
            tables, blocks = zip(*inputs, strict=True)
            rows = Split.joined(blocks)
            warnings = [*inputs.notes, *key_warnings(question.rows, tables[0], rows, task)]
        except InputError as error:
            raise HTTPException(422, _in_fields(str(error), task)) from None
        check_room(len(rows), len(body))
        try:
            async with _until_the_client_leaves(request):
                answers = await batcher.answers(rows, len(body))
        except WorkError as error:
            raise HTTPException(500, str(error)) from None
        if predictor.novelty and answers.novelty is not None:
            warnings += predictor.novelty.scale.drift(predictor.form.novelty(answers)).warnings()
        found = list(records(routing.columns(predictor.form, task, rows, answers)))
        return JSONResponse({"predictions": found, "warnings": warnings})

    return app


async def _body(request: Request, most: int) -> bytes:
    too_large = HTTPException(413, f"The request has more than {most:,} bytes. Send fewer or shorter rows at a time.")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for part in request.stream():
                body += part
                if len(body) > most:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The body did not arrive whole.", {"Connection": "close"}) from None
    return bytes(body)


@asynccontextmanager
async def _until_the_client_leaves(request: Request) -> AsyncIterator[None]:
    """The models must not work for a client that has given up."""

    async def watch(deadline: asyncio.Timeout) -> None:
        if (await request.receive())["type"] == "http.disconnect":
            deadline.reschedule(0)

    try:
        async with asyncio.timeout(None) as deadline:
            watching = asyncio.create_task(watch(deadline))
            try:
                yield
            finally:
                watching.cancel()
    except TimeoutError:
        raise HTTPException(408, "The client has left.") from None


def _question(body: bytes, task: TaskInfo) -> Question:
    try:
        return Question.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        first, example = error.errors()[0], json.dumps(_example(task), ensure_ascii=False)
        where, cause = ".".join(map(str, first["loc"][:2]))[:80] or "The body", first["msg"]
        if len(first["loc"]) > 2:
            cause = "A row is a text, a list of texts, or an object"
        raise HTTPException(
            400 if first["type"] == "json_invalid" else 422, f"{where}: {cause}. Send, say, {example}"
        ) from None


def _example(task: TaskInfo) -> dict[str, Any]:
    options = ["one option", "another"] if len(task.choice_columns) == 1 else "an option"
    texts = dict.fromkeys(task.text_columns, "a text") | dict.fromkeys(task.choice_columns, options)
    return {"rows": [texts | {feature.name: example_of(feature) for feature in task.features}]}


def _in_fields(message: str, task: TaskInfo) -> str:
    """A client has no flags."""
    for flag, field in _AS_FIELDS.items():
        message = message.replace(flag, field)
    kept = [each for each in re.split(r"(?<=\.) (?=[A-Z])", message) if not re.search(r" --[a-z]|right file", each)]
    if " ".join(kept) == message:
        return message
    return f"{' '.join(kept)} Send, say, {json.dumps(_example(task), ensure_ascii=False)}"
