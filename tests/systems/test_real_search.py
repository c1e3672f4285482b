"""A search server that other people wrote, gated as a pipeline. `make pipeline-test` installs it and runs this."""

import csv
import os
import socket
import subprocess
import time
from contextlib import suppress

import httpx
import pytest

from project import REPOSITORY

pytestmark = pytest.mark.slow

EXAMPLE = REPOSITORY / "examples/langchain"
KEY = "a-key-for-this-test-only"
LABELS = """
    question,answer
    membership cost,costs 35 euros
    renew loan,renew a loan twice
    late tool,1 euro a day
    chainsow induction,after a short induction
    stolen tool,half of its second-hand value
    theft,With a police report
"""
SERVICE = """
    version: 1
    kind: search
    url: URL/indexes/pages/search
    api_key_env: SEARCH_KEY
    args: {q: $query, limit: 4}
    reply: {results: hits, text: body, id: id, source: file}
"""


@pytest.fixture
def meilisearch(tmp_path_factory):
    program = os.environ.get("RANKGATE_TEST_MEILISEARCH") or pytest.skip("`make pipeline-test` runs this")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [program, "--http-addr", address, "--no-analytics", "--master-key", KEY]
    with (
        subprocess.Popen(command, cwd=tmp_path_factory.mktemp("meilisearch")) as process,
        httpx.Client(base_url=f"http://{address}", headers={"authorization": f"Bearer {KEY}"}) as client,
    ):
        try:
            until(lambda: client.get("/health").is_success)
            yield client
        finally:
            process.kill()


def until(done):
    for _ in range(600):
        with suppress(httpx.TransportError):
            if done():
                return
        time.sleep(0.1)
    pytest.fail("the server did not get there in a minute")


def change(client, method, path, body):
    task = client.request(method, f"/indexes/pages/{path}", json=body).json()["taskUid"]
    until(lambda: client.get(f"/tasks/{task}").json()["status"] == "succeeded")


def test_a_change_on_the_server_turns_the_gates_red(project, meilisearch, monkeypatch):
    monkeypatch.setenv("SEARCH_KEY", KEY)
    paragraphs = [
        {"id": f"{page.stem}-{number}", "file": page.name, "body": text}
        for page in sorted(EXAMPLE.glob("docs/*"))
        for number, text in enumerate(page.read_text().split("\n\n"))
    ]
    change(meilisearch, "POST", "documents?primaryKey=id", paragraphs)
    project.write("labels.csv", LABELS)
    project.write("service.yaml", SERVICE.replace("URL", str(meilisearch.base_url)))

    def answered():
        """Counted here, from the server's own replies."""
        rows = list(csv.DictReader(project.read("labels.csv").splitlines()))
        replies = (
            meilisearch.post("/indexes/pages/search", json={"q": r["question"], "limit": 4}) for r in rows
        )
        found = [
            any(row["answer"] in hit["body"] for hit in reply.json()["hits"])
            for row, reply in zip(rows, replies, strict=True)
        ]
        return sum(found) / len(found)

    before = answered()
    assert 0 < before < 1
    project.rankgate("init", "--dataset", "labels.csv", "--pipeline", "service.yaml").passed()
    project.gates("--rankgate-update", only=None).passed(f"the answer is there for {before:.1%} of queries")
    project.gates(only=None).passed()
    change(meilisearch, "PUT", "settings/searchable-attributes", ["file"])
    assert answered() < before
    project.gates().failed("Fewer queries get their answer", f"now {answered():.4f}")
    assert not [name for name, content in project.snapshot(".").items() if KEY.encode() in content]
