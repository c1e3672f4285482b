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
        self.queue, self.secret, self.turn = queue, secrets.token_urlsafe(24), Lock()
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
        """Returns what to show next: nothing of the systems, the passage's id or the model's grade."""
        queue = self.queue
        with self.turn:
            if action == "answer":
                pair, grade = asked["pair"], asked["grade"]
                if pair not in queue.items or not (grade is None or (type(grade) is int and grade in GRADES)):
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
        return state | next(({"pair": p.id, "query": p.query.text, "passage": p.text} for p in waiting), {})


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def do_GET(self) -> None:
        if self._action() != "":
            return self._reply(403, "Open the whole address that `rankgate review` printed.")
        nonce, template = (
            secrets.token_urlsafe(16),
            (Path(__file__).parent / "page/review.html").read_text("utf-8"),
        )
        return self._reply(
            200, jinja2.Template(template, autoescape=True).render(nonce=nonce, scale=SCALE), nonce
        )

    def do_POST(self) -> None:
        ours = self.headers["Origin"] in (None, f"http://{self.headers['Host']}")
        if not (
            (action := self._action()) and ours and self.headers.get_content_type() == "application/json"
        ):
            return self._reply(403, "Open the whole address that `rankgate review` printed.")
        try:
            if not 0 <= (size := int(self.headers["Content-Length"])) <= _MOST_BYTES:
                raise ValueError(size)
            return self._reply(200, json.dumps(self.server.act(action, json.loads(self.rfile.read(size)))))
        except RankgateError as error:
            return self._reply(500, str(error))
        except (ValueError, LookupError, TypeError, RecursionError):
            return self._reply(400, "That is no answer.")

    def log_message(self, *_: Any) -> None:
        """The terminal stays quiet."""

    def _action(self) -> str | None:
        """What follows the secret in the address. Any port will do, since a tunnel may change it."""
        secret, slash, action = self.path.removeprefix("/").partition("/")
        host = (self.headers["Host"] or "").partition(":")[0]
        known = secrets.compare_digest(secret.encode(), self.server.secret.encode())
        return action if known and slash and host in ("127.0.0.1", "localhost") else None

    def _reply(self, status: int, text: str, nonce: str = "") -> None:
        data = text.encode(errors="replace")
        allowed = (
            f"script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; " if nonce else ""
        )
        self.send_response(status)
        for name, value in {
            "Content-Type": f"text/{'html' if nonce else 'plain'}; charset=utf-8",
            "Content-Length": str(len(data)),
            "Content-Security-Policy": f"default-src 'none'; {allowed}frame-ancestors 'none'",
            "Cross-Origin-Opener-Policy": "same-origin",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)
