"""Calling whatever the user names: a function, a class, a factory, or an object of LangChain, LlamaIndex or Haystack.

A framework is recognised by its methods, and imported only once the user's code has shown that it is there.
"""

from __future__ import annotations

import inspect
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from importlib import import_module
from itertools import pairwise
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

from rankgate.errors import RankgateError

Role: TypeAlias = Literal["", "scorer", "pipeline"]

_QUERY = ("query", "question", "text", "q", "query_str", "prompt", "input")
_PLACE = "rankgate_position"
_METHODS = {"scorer": ("score",), "pipeline": ("__call__", "retrieve", "invoke", "search")}


class Adapted(NamedTuple):
    function: Callable[..., Any]
    listwise: bool = False
    """Whether it is a framework's reranker, which orders a list and need not score its passages."""


def is_factory(target: Any, args: Mapping[str, Any]) -> bool:
    """A class, or a function that needs nothing but `args` and does not start with a query."""
    if isinstance(target, type):
        return True
    if not inspect.isroutine(target) and not isinstance(target, partial):
        return False
    try:
        (signature := inspect.signature(target)).bind(**args)
    except (TypeError, ValueError):
        return False
    first = next(iter(signature.parameters.values()), None)
    return not first or not (first.kind is first.VAR_POSITIONAL or first.name in set(_QUERY) - set(args))


def takes_two(function: Callable[..., Any]) -> bool:
    """A framework's retriever has none, though LangChain's takes a `config` in that place."""
    try:
        return "config" not in inspect.signature(function).bind_partial("", 1).arguments
    except TypeError:
        return False
    except ValueError:  # Compiled code does not say.
        return True


def adapt(role: Role, target: Any, args: Mapping[str, Any]) -> Adapted | None:
    """The function that stands for an object in this role. None if there is nothing to call."""
    if role == "scorer" and not callable(getattr(target, "score", None)):
        for method, rerank in _RERANKERS.items():
            if hasattr(target, method):
                return Adapted(partial(_scores, partial(rerank, target, args)), listwise=True)
    if role == "pipeline":
        if hasattr(target, "add_component") and hasattr(target, "graph"):
            return Adapted(_haystack_pipeline(target, args))
        if hasattr(target, "__haystack_input__"):
            _warm_up(target)
            return Adapted(lambda query: target.run(query=query, **args)["documents"])
    methods = (getattr(target, name, None) for name in _METHODS.get(role, ()))
    function = target if inspect.isroutine(target) else next(filter(callable, methods), target)
    return Adapted(partial(function, **args)) if callable(function) else None


def _haystack_pipeline(pipeline: Any, args: Mapping[str, Any]) -> Callable[[str], Any]:
    """The query goes to each open input for one. The passages are the last `documents` that a component gives."""
    from_graph = import_module("networkx").descendants
    givers = {name for name, node in pipeline.graph.nodes(data=True) if "documents" in node["output_sockets"]}
    last = [name for name in sorted(givers) if not givers & from_graph(pipeline.graph, name)]
    asked = {name: [each for each in inputs if each in _QUERY] for name, inputs in pipeline.inputs().items()}
    if len(last) != 1 or not any(asked.values()):
        raise RankgateError(
            "this Haystack pipeline needs an input named query or text, and one last component with documents",
            "Name a function that runs it and returns the documents.",
        )
    _warm_up(pipeline)

    def search(query: str) -> Any:
        data = {name: dict.fromkeys(inputs, query) for name, inputs in asked.items() if inputs}
        data |= {name: {**data.get(name, {}), **more} for name, more in args.items()}
        return pipeline.run(data, include_outputs_from=set(last))[last[0]]["documents"]

    return search


def _warm_up(target: Any) -> None:
    if hasattr(target, "warm_up"):
        target.warm_up()


class _Kept(NamedTuple):
    position: int | None
    text: str
    score: Any


def _fields(docs: Sequence[str]) -> Iterable[tuple[str, str, dict[str, Any]]]:
    """Each passage's text, id and metadata. The metadata says its position, since a reranker may copy it."""
    for place, doc in enumerate(docs):
        yield (
            str(doc),
            getattr(doc, "id", None) or str(place),
            {**getattr(doc, "metadata", {}), _PLACE: place},
        )


def _langchain(compressor: Any, args: Mapping[str, Any], query: str, docs: Sequence[str]) -> list[_Kept]:
    document = import_module("langchain_core.documents").Document
    given = [document(text, id=name, metadata=metadata) for text, name, metadata in _fields(docs)]
    return [
        _Kept(each.metadata.get(_PLACE), each.page_content, each.metadata.get("relevance_score"))
        for each in compressor.compress_documents(given, query, **args)
    ]


def _llama_index(step: Any, args: Mapping[str, Any], query: str, docs: Sequence[str]) -> list[_Kept]:
    schema = import_module("llama_index.core.schema")
    hidden = {"excluded_embed_metadata_keys": [_PLACE], "excluded_llm_metadata_keys": [_PLACE]}
    given = [
        schema.NodeWithScore(node=schema.TextNode(text=text, id_=name, metadata=metadata, **hidden))
        for text, name, metadata in _fields(docs)
    ]
    return [
        _Kept(each.metadata.get(_PLACE), each.text, each.score)
        for each in step.postprocess_nodes(given, query_str=query, **args)
    ]


def _haystack(ranker: Any, args: Mapping[str, Any], query: str, docs: Sequence[str]) -> list[_Kept]:
    document = import_module("haystack").Document
    given = [document(content=text, id=name, meta=metadata) for text, name, metadata in _fields(docs)]
    asked = {"query": query} if "query" in inspect.signature(ranker.run).parameters else {}
    _warm_up(ranker)
    return [
        _Kept(each.meta.get(_PLACE), each.content, each.score)
        for each in ranker.run(documents=given, **asked, **args)["documents"]
    ]


_RERANKERS = {
    "compress_documents": _langchain,
    "postprocess_nodes": _llama_index,
    "__haystack_input__": _haystack,
}


def _scores(rerank: Callable[..., list[_Kept]], query: str, docs: Sequence[str]) -> list[float | None]:
    """The order that it returns is what ships, so its own scores stand only where they give that order."""
    places: dict[str, deque[int]] = defaultdict(deque)
    for place, doc in enumerate(docs):
        places[doc].append(place)
    kept: dict[int, Any] = {}
    for each in rerank(query, docs):
        if each.position is None and not places[each.text]:
            raise ValueError("it returned a passage that it was not given; test it as part of a pipeline")
        kept.setdefault(places[each.text].popleft() if each.position is None else each.position, each.score)
    if not all(isinstance(score, Real) for score in kept.values()) or any(
        (upper, -first) < (lower, -second) for (first, upper), (second, lower) in pairwise(kept.items())
    ):
        kept = {place: len(docs) - rank for rank, place in enumerate(kept)}
    return [float(kept[place]) if place in kept else None for place in range(len(docs))]
