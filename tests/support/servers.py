"""One server on loopback that speaks each vendor's contract, and can be told to misbehave.

The first part of a path names the vendor. A passage's relevance is the share of the query's words in it.
"""

import json
import math
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

KEY = "sk-test-7f3a9c1e5b"
LONG = 100_000
"""A passage of this many characters is past the context of a served model."""


class RefusalError(Exception):
    def __init__(self, status, body=None, headers=None):
        self.reply = status, body or {"message": "refused"}, headers or {}


def relevance(query, doc):
    asked, found = (set(re.findall(r"\w+", text.lower())) for text in (query, doc))
    return 0.02 + 0.6 * len(asked & found) / len(asked) + 0.3 * ("answer" in found) + 0.05 / (2 + len(doc))


def require(condition, status=400):
    if not condition:
        raise RefusalError(status)


def ranked(body, field="documents", score="relevance_score", echo=False):
    require(body[field] and body["query"].strip())
    rows = [{"index": i, score: relevance(body["query"], doc)} for i, doc in enumerate(body[field])]
    for row in rows if echo else ():
        row["document"] = {"text": body[field][row["index"]]}
    return sorted(rows, key=lambda row: -row[score])


def tokens(body):
    return len(json.dumps(body)) // 4


def cohere(body):
    require(body["model"])
    return {"id": "1", "results": ranked(body), "meta": {"billed_units": {"search_units": 1}}}


def openrouter(body):
    usage = {"cost": 0.0025, "search_units": 1}
    return {"id": "1", "model": "rerank-v4.0-pro", "results": ranked(body, echo=True), "usage": usage}


def zeroentropy(body):
    times = {"actual_latency_mode": "fast", "e2e_latency": 0.004, "inference_latency": 0.003}
    return {"results": ranked(body), "total_tokens": tokens(body), "total_bytes": 1, **times}


def jina(body):
    results = ranked(body, echo=body.get("return_documents", True))
    return {"model": body["model"], "results": results, "usage": {"total_tokens": tokens(body)}}


def voyage(body):
    require("top_n" not in body and all(body["documents"]))
    return {
        "object": "list",
        "model": body["model"],
        "data": ranked(body),
        "usage": {"total_tokens": tokens(body)},
    }


def tei(body):
    require(len(body["texts"]) <= 32, 422)
    return ranked(body, "texts", "score")


def own_server(body):
    usage = {"prompt_tokens": tokens(body), "total_tokens": tokens(body)}
    return {"id": "1", "model": "served", "usage": usage, "results": ranked(body, echo=True)}


def vllm(body):
    require("truncate_prompt_tokens" in body or max(map(len, body["documents"])) < LONG)
    return own_server(body)


def llama_cpp(body):
    if max(map(len, body["documents"])) >= LONG:
        message = "input (1208 tokens) is too large to process. increase the physical batch size"
        raise RefusalError(500, {"error": {"code": 500, "message": message, "type": "server_error"}})
    return own_server(body)


def pinecone(body):
    rows = ranked(body | {"documents": [each["text"] for each in body["documents"]]}, score="score")
    return {"model": body["model"], "data": rows, "usage": {"rerank_units": 1}}


def nim(body):
    asked = {"query": body["query"]["text"], "documents": [each["text"] for each in body["passages"]]}
    return {"rankings": ranked(asked, score="logit")}


def elasticsearch(body):
    return {"rerank": ranked(body, "input")}


def echo(body):
    """For tests that write their own reply, in `Server.after`."""
    return body


def jev(body):
    state = body["state"]
    passages = state.get("passages") or {"p": state["passage"]}
    query = state.get("query") or state["queries"]["q1"]
    worth = {name: relevance(query, text) for name, text in passages.items()}
    answers = {}
    for name, question in reversed(body["questions"].items()):
        # The model never sees a question's name, only its instructions.
        about = re.findall(r"\bp\d\d\b", question["instructions"]) or list(worth)
        best = max(worth[each] for each in about)
        if question["type"] == "noul":
            answers[name] = {"type": "noul", "noul": round(best, 2)}
        elif question["type"] == "score":
            legend = dict(zip(map(str, range(4)), question["criteria"], strict=True))
            shares = {"3": best, "1": 0, "2": 0, "0": 1 - best}
            answers[name] = {
                "type": "score",
                "score": 3 * best,
                "confidence": 0.5,
                "legend": legend,
                "probabilities": shares,
            }
        else:
            require(len(question["criteria"]) <= 255, 422)
            weights = {option: worth.get(option, 0.5) ** 4 for option in question["criteria"]}
            shares = {option: weight / sum(weights.values()) for option, weight in weights.items()}
            pick = max(shares, key=shares.get)
            answers[name] = {
                "type": "choice",
                "choice": pick,
                "confidence": shares[pick],
                "probabilities": shares,
            }
    return {
        "model": "jev-1.13.0",
        "answers": answers,
        "usage": {"input_tokens": tokens(body), "output_tokens": 0},
    }


def chat(body):
    system, user = (message["content"] for message in body["messages"])
    query = re.match(r"Query: (.*)", user)[1]
    passages = dict(re.findall(r"(?m)^\[(p\d\d)\] (.*)", user)) or {
        "answer": re.search("Passage: (.*)", user)[1]
    }
    worth = {name: relevance(query, text) for name, text in passages.items()}
    logprobs = None
    if body.get("logprobs"):
        p = worth[(re.findall(r"passage (p\d\d)", user) or ["answer"])[0]]
        yes, no = ("Yes", "no") if "yes or no" in system else ("3", "0")
        shares = {yes: 0.4 * p, f" {yes.lower()}": 0.4 * p, no: 0.8 * (1 - p), "Maybe": 0.2}
        top = [{"token": token, "logprob": math.log(share), "bytes": None} for token, share in shares.items()]
        content, logprobs = yes, {"content": [{**top[0], "top_logprobs": top}], "refusal": None}
    else:
        content = json.dumps(
            {name: round(p * (100 if "100 means" in system else 3)) for name, p in worth.items()}
        )
    message = {"role": "assistant", "content": content}
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 0,
        "model": "chat-0001",
        "system_fingerprint": None,
        "choices": [{"index": 0, "message": message, "finish_reason": "stop", "logprobs": logprobs}],
        "usage": {
            "prompt_tokens": tokens(body),
            "completion_tokens": 1,
            "total_tokens": tokens(body) + 1,
            "cost": 1e-5,
        },
    }


def openai(body):
    """Its reasoning models take fewer fields than the others, unless they are told not to reason."""
    require(not {"reasoning", "provider"} & body.keys())
    if body["model"].startswith("gpt-4"):
        require("reasoning_effort" not in body)
    else:
        require("max_tokens" not in body)
        if body.get("reasoning_effort") != "none":
            require(not {"temperature", "logprobs"} & body.keys() and body["max_completion_tokens"] > 2000)
    return chat(body)


_RERANKERS = (cohere, openrouter, zeroentropy, jina, voyage, tei, vllm, pinecone, nim, elasticsearch)
VENDORS = {each.__name__: each for each in (*_RERANKERS, jev, chat, openai, echo)}
VENDORS |= {"llama.cpp": llama_cpp, "infinity": own_server}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.answer(parse_qs(urlsplit(self.path).query))

    def do_POST(self):
        self.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def answer(self, body):
        server, vendor = self.server, urlsplit(self.path).path.split("/")[1]
        with server.lock:
            server.calls.append(body)
            server.keys.append(self.headers["Authorization"])
            server.headers.append(self.headers)
            server.times.append(time.monotonic())
            server.active += 1
            server.most_active, number = max(server.most_active, server.active), len(server.calls)
        fault, headers = None, {"x-compute-tokens": "7"} if vendor == "tei" else {}
        try:
            time.sleep(server.delay)
            fault = server.before(number, body)
            status, reply = 200, server.after(VENDORS[vendor](body))
        except RefusalError as refusal:
            status, reply, headers = refusal.reply
        finally:
            with server.lock:
                server.active -= 1
        data = json.dumps(reply).encode()
        self.close_connection = fault in ("drop", "cut")
        if fault == "drop":
            return
        data = data[: len(data) // 2] if fault == "half" else data
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if fault == "cut" else data)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.lock, self.calls, self.keys, self.times = threading.Lock(), [], [], []
        self.headers = []
        self.active = self.most_active = self.delay = 0
        self.before = lambda number, body: None
        self.after = lambda reply: reply

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that was killed leaves a broken pipe behind."""

    def url(self, vendor):
        return f"http://127.0.0.1:{self.server_port}/{vendor}"

    def scorer(self, project, kind, name="it.yaml", **settings):
        return str(
            project.write(name, json.dumps({"kind": kind, "model": "m", "url": self.url(kind), **settings}))
        )
