"""The page of `rankgate review`, and its server on loopback.

Its address holds a secret, so no other site's page, and no other user of the machine, can read or answer. It
also answers only to its own host name, which a page that has pointed its own name at loopback does not send.
"""

from __future__ import annotations

import json
import secrets
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Lock
from typing import Any

import jinja2

from rankgate.data.pairs import GRADES
from rankgate.errors import RankgateError
from rankgate.labelling.review_queue import Queue
from rankgate.systems.judges.annotator import SCALE

_MOST_BYTES = 1000


class ReviewServer(ThreadingHTTPServer):
    def __init__(self, queue: Queue, port: int = 0) -> None:
        self.queue = queue
        self.secret = secrets.token_urlsafe(24)
        self.turn = Lock()
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise RankgateError(
                f"port {port} cannot be used ({error.strerror})", "Leave --port out."
            ) from None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/{self.secret}/"

    def act(self, action: str, asked: dict[str, Any]) -> dict[str, Any]:
        """Carry out an action, and return what to show next.

        That says nothing of the systems, the passage's id or the model's grade.
        """
        queue = self.queue
        with self.turn:
            if action == "answer":
                pair = asked["pair"]
                grade = asked["grade"]
                is_grade = grade is None or (type(grade) is int and grade in GRADES)
                if pair not in queue.items or not is_grade:
                    raise ValueError(action)
                queue.answer(pair, grade)
            elif action == "undo":
                queue.undo()
            elif action != "next":
                raise ValueError(action)
            waiting = list(queue.waiting())
            state = {
                "answered": len(queue.answered),
                "left": len(waiting),
                "can_undo": queue.can_undo,
                "pair": None,
            }
        if not waiting:
            return state
        upcoming = waiting[0]
        return state | {"pair": upcoming.id, "query": upcoming.query.text, "passage": upcoming.text}


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def do_GET(self) -> None:
        if self._action() != "":
            return self._reply(403, "Open the whole address that `rankgate review` printed.")
        nonce = secrets.token_urlsafe(16)
        template = (Path(__file__).parent / "page/review.html").read_text("utf-8")
        page = jinja2.Template(template, autoescape=True).render(nonce=nonce, scale=SCALE)
        return self._reply(200, page, nonce)

    def do_POST(self) -> None:
        same_origin = self.headers["Origin"] in (None, f"http://{self.headers['Host']}")
        action = self._action()
        if not (action and same_origin and self.headers.get_content_type() == "application/json"):
            return self._reply(403, "Open the whole address that `rankgate review` printed.")
        try:
            size = int(self.headers["Content-Length"])
            if not 0 <= size <= _MOST_BYTES:
                raise ValueError(size)
            asked = json.loads(self.rfile.read(size))
            state = self.server.act(action, asked)
            return self._reply(200, json.dumps(state))
        except RankgateError as error:
            return self._reply(500, str(error))
        except (ValueError, LookupError, TypeError, RecursionError):
            return self._reply(400, "That is no answer.")

    def log_message(self, *_: Any) -> None:
        """The terminal stays quiet."""

    def _action(self) -> str | None:
        """Return what follows the secret in the address, or None if the secret or the host is wrong."""
        secret, slash, action = self.path.removeprefix("/").partition("/")
        # Any port will do, since a tunnel may change it.
        host = (self.headers["Host"] or "").partition(":")[0]
        known = secrets.compare_digest(secret.encode(), self.server.secret.encode())
        return action if known and slash and host in ("127.0.0.1", "localhost") else None

    def _reply(self, status: int, text: str, nonce: str = "") -> None:
        data = text.encode(errors="replace")
        allowed = (
            f"script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; " if nonce else ""
        )
        self.send_response(status)
        headers = {
            "Content-Type": f"text/{'html' if nonce else 'plain'}; charset=utf-8",
            "Content-Length": str(len(data)),
            "Content-Security-Policy": f"default-src 'none'; {allowed}frame-ancestors 'none'",
            "Cross-Origin-Opener-Policy": "same-origin",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)
