"""The review page's web application and its server on loopback."""

import secrets
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from threading import Thread
from typing import Annotated, Any, Self

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field, PositiveInt, model_validator

from sed.annotations.rows import parse_label
from sed.datasets.verdicts import Decision, Verdict
from sed.errors import SedError
from sed.review.candidates import Candidate, Order
from sed.review.media import render_media
from sed.review.rounds import Retrainer
from sed.review.session import ReviewSession, VerdictConflict

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class VerdictRow(BaseModel, allow_inf_nan=False):
    """A verdict as the page sends and receives it."""

    onset: float = Field(ge=0)
    offset: float
    label: str = Field(max_length=200)
    decision: Decision

    def create_verdict(self, candidate: Candidate) -> Verdict:
        onset, offset, label = round(self.onset, 3), round(self.offset, 3), parse_label(self.label, "the class")
        if offset <= onset or not label or not label.isprintable():
            raise SedError("a verdict needs a printable class name, and an offset after its onset")
        return Verdict(candidate.filename, onset, offset, label, self.decision, candidate.identifier)


class VerdictChange(BaseModel):
    """A candidate's new rows, and the rows that the page has last seen."""

    verdicts: list[VerdictRow] = Field(max_length=100)
    previous: list[VerdictRow]

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if len({row.label for row in self.verdicts}) < len(self.verdicts):
            raise ValueError("a class has two verdicts")
        return self


def _add_guards(app: FastAPI, port: int, token: str) -> None:
    """Refuse other hosts and origins, and API requests without the token, which other users of the machine lack."""

    @app.middleware("http")
    async def check_request(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        host = request.headers.get("host")
        is_local = host in (f"127.0.0.1:{port}", f"localhost:{port}")
        if not is_local or request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return JSONResponse({"detail": "the host or the origin is not this page's"}, 403)
        has_token = secrets.compare_digest(request.headers.get("x-review-token", "").encode(), token.encode())
        if "api" in request.url.path.split("/") and not has_token:
            return JSONResponse({"detail": "Open the full address that `sedlab review` has printed."}, 403)
        response = await call_next(request)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(SedError)
    @app.exception_handler(OSError)
    def report_error(request: Request, error: Exception) -> Response:
        return JSONResponse({"detail": str(error)}, 409 if isinstance(error, VerdictConflict) else 400)

    @app.exception_handler(RequestValidationError)
    def report_invalid_request(request: Request, error: RequestValidationError) -> Response:
        return JSONResponse({"detail": "; ".join(item["msg"] for item in error.errors())}, 422)


def create_app(session: ReviewSession, retrainer: Retrainer, high: float | None, port: int, token: str) -> FastAPI:
    """Return the application. Audio is addressed by candidate, never by path. `high` is as in `render_media`."""
    app = FastAPI(openapi_url=None)
    _add_guards(app, port, token)

    def find_candidate(identifier: str) -> Candidate:
        if not (candidate := session.get_candidate(identifier)):
            raise HTTPException(404, "there is no such candidate")
        return candidate

    KnownCandidate = Annotated[Candidate, Depends(find_candidate)]

    @app.get("/api/status")
    def get_status() -> dict[str, Any]:
        stages = {"ranking": asdict(retrainer.ranking.status), "training": asdict(retrainer.training.status)}
        return {"progress": session.get_progress(), "labels": session.get_labels(), **stages}

    @app.get("/api/candidates")
    def list_candidates(order: Order = "score", spread: bool = True, count: PositiveInt = 50) -> list[dict[str, Any]]:
        pending = session.list_pending(order, spread=spread)[:count]
        return [asdict(candidate) | {"identifier": candidate.identifier} for candidate in pending]

    @app.get("/api/candidates/{identifier}/view")
    def get_view(candidate: KnownCandidate) -> dict[str, float]:
        media = render_media(session.data, candidate, high)
        return {"onset": media.onset, "offset": media.offset, "high": media.high, "slowdown": media.slowdown}

    @app.get("/api/candidates/{identifier}/spectrogram")
    def get_spectrogram(candidate: KnownCandidate) -> Response:
        return Response(render_media(session.data, candidate, high).spectrogram, media_type="image/png")

    @app.get("/api/candidates/{identifier}/audio")
    def get_audio(candidate: KnownCandidate) -> Response:
        return Response(render_media(session.data, candidate, high).audio, media_type="audio/wav")

    @app.get("/api/candidates/{identifier}/verdicts")
    def get_verdicts(candidate: KnownCandidate) -> list[VerdictRow]:
        return [VerdictRow(**asdict(verdict)) for verdict in session.get_candidate_verdicts(candidate)]

    @app.put("/api/candidates/{identifier}/verdicts")
    def put_verdicts(candidate: KnownCandidate, change: VerdictChange) -> list[VerdictRow]:
        verdicts, previous = (
            [row.create_verdict(candidate) for row in rows] for rows in (change.verdicts, change.previous)
        )
        if any(verdict.decision != "unsure" for verdict in verdicts):  # training must be able to read the span
            end = max(render_media(session.data, candidate, high).offset + 1e-3, candidate.offset)
            if any(verdict.offset > end for verdict in verdicts):
                raise SedError(f"the offset must be at most {end:.2f} s, where the shown audio ends")
        session.save_verdicts(candidate, verdicts, previous)
        return get_verdicts(candidate)

    @app.post("/api/rounds")
    def start_round() -> dict[str, Any]:
        retrainer.ranking.request_run()
        return get_status()

    app.mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True))
    return app


@contextmanager
def serve_review(session: ReviewSession, retrainer: Retrainer, high: float | None, port: int) -> Iterator[str]:
    """Serve the page from a thread, and yield its address. A `port` of 0 selects a free one.

    Raises:
        SedError: If the port is in use.
    """
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise SedError(f"cannot listen on port {port}: {error.strerror}; choose another --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or else each small response waits for 40 ms
    port, token = listener.getsockname()[1], secrets.token_urlsafe(16)
    app = create_app(session, retrainer, high, port, token)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=2))
    thread = Thread(target=server.run, args=([listener],), daemon=True)
    with listener:
        thread.start()
        try:
            yield f"http://127.0.0.1:{port}/#{token}"
        finally:
            server.should_exit = True
            thread.join()
