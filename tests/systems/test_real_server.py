"""Servers that other people wrote, serving a real model. `make server-test` installs them and runs this."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import pytest

from rankgate import RankgateError, load_scorer
from rankgate.gates.invariants.cases import built_in
from rankgate.systems.system import requests_for

from project import MINILM

pytestmark = pytest.mark.slow


def program(variable):
    return os.environ.get(variable) or pytest.skip("`make server-test` runs this against the real server")


@contextmanager
def serving(command, folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    quiet = {**os.environ, "DO_NOT_TRACK": "1", "INFINITY_ANONYMOUS_USAGE_STATS": "0", "HF_HUB_OFFLINE": "1"}
    with subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", str(port)], env=quiet, cwd=folder
    ) as process:
        try:
            for _ in range(240):
                assert process.poll() is None, "the server stopped"
                with suppress(httpx.TransportError):
                    if httpx.get(f"http://127.0.0.1:{port}/health").is_success:
                        break
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/rerank"
        finally:
            process.kill()


@pytest.fixture(scope="module")
def infinity(tmp_path_factory):
    command = [program("RANKGATE_TEST_INFINITY"), "v2", "--model-id", load_scorer(MINILM).checkpoint.folder()]
    options = "--device cpu --dtype float32 --no-bettertransformer --no-model-warmup"
    with serving([*command, *options.split()], tmp_path_factory.mktemp("infinity")) as url:
        yield url


@pytest.fixture(scope="module")
def minilm():
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    program("RANKGATE_TEST_LLAMA")
    folder = load_scorer(MINILM).checkpoint.folder()
    return AutoModelForSequenceClassification.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)


@pytest.fixture(scope="module")
def llama(tmp_path_factory, minilm):
    from to_gguf import convert

    folder = tmp_path_factory.mktemp("llama")
    convert(*minilm, folder / "minilm.gguf")
    options = "--model minilm.gguf --reranking --threads 1 --flash-attn off"
    with serving([program("RANKGATE_TEST_LLAMA"), *options.split()], folder) as url:
        yield url


def test_infinity_passes_check_and_ranks_as_the_local_model_does(project, infinity):
    spec = project.write("served.yaml", f"kind: infinity\nurl: {infinity}\n")
    project.rankgate("check", spec).passed("works")
    served, local = load_scorer(spec), load_scorer(MINILM)
    for query, docs, _ in requests_for(built_in())[::4]:
        assert [index for _, index in served.rank(query, docs)] == [
            index for _, index in local.rank(query, docs)
        ]


def test_llama_cpp_gives_each_passage_the_networks_logit(project, llama, minilm):
    """llama.cpp gives query and passage one segment id, so the network is run that way too."""
    network, tokenizer = minilm
    served = load_scorer(project.write("served.yaml", f"kind: llama.cpp\nurl: {llama}\n"))
    for query, docs, _ in requests_for(built_in())[::12]:
        pairs = tokenizer(
            [query] * len(docs), docs, padding=True, return_token_type_ids=False, return_tensors="pt"
        )
        assert served.score(query, docs) == pytest.approx(network(**pairs).logits[:, 0].tolist(), abs=0.02)


def test_llama_cpp_refuses_a_long_pair_once_and_takes_it_when_cut(project, llama):
    docs = ["foxes live in dens " * 300, "whales"]
    served, events = load_scorer(project.write("served.yaml", f"kind: llama.cpp\nurl: {llama}\n")), []
    served.client.trace = lambda event, _: events.append(event)
    with pytest.raises(RankgateError, match=r"HTTP 500 .* too long for the server, so set `max_chars`"):
        served.score("where do foxes live?", docs)
    assert events.count("http11.send_request_body.complete") == 1
    project.append("served.yaml", "max_chars: 1000\n")
    assert load_scorer("served.yaml").rank("where do foxes live?", docs)[0][1] == 0
