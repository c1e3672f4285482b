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

_QUERY_NAMES = ("query", "question", "text", "q", "query_str", "prompt", "input")
_POSITION_KEY = "rankgate_position"
_METHODS = {"scorer": ("score",), "pipeline": ("__call__", "retrieve", "invoke", "search")}


class Adapted(NamedTuple):
    function: Callable[..., Any]
    listwise: bool = False
    """Whether it is a framework's reranker, which orders a list and need not score its passages."""


def is_factory(target: Any, args: Mapping[str, Any]) -> bool:
    """Return whether it is a class, or a function that needs nothing but `args` and does not start with a query."""
    if isinstance(target, type):
        return True
    if not inspect.isroutine(target) and not isinstance(target, partial):
        return False
    try:
        signature = inspect.signature(target)
        signature.bind(**args)
    except (TypeError, ValueError):
        return False
    parameters = list(signature.parameters.values())
    if not parameters:
        return True
    first = parameters[0]
    takes_a_query = first.name in _QUERY_NAMES and first.name not in args
    return not takes_a_query and first.kind is not first.VAR_POSITIONAL


def takes_two(function: Callable[..., Any]) -> bool:
    """Return whether the function takes a second argument after the query.

    A framework's retriever has none, though LangChain's takes a `config` in that place.
    """
    try:
        return "config" not in inspect.signature(function).bind_partial("", 1).arguments
    except TypeError:
        return False
    except ValueError:  # Compiled code does not say.
        return True


def adapt(role: Role, target: Any, args: Mapping[str, Any]) -> Adapted | None:
    """Return the function that stands for an object in this role, or None if there is nothing to call."""
    if role == "scorer" and not callable(getattr(target, "score", None)):
        for method, rerank in _RERANKERS.items():
            if hasattr(target, method):
                bound_rerank = partial(rerank, target, args)
                return Adapted(partial(_scores, bound_rerank), listwise=True)
    if role == "pipeline":
        if hasattr(target, "add_component") and hasattr(target, "graph"):
            return Adapted(_haystack_pipeline(target, args))
        if hasattr(target, "__haystack_input__"):
            _warm_up(target)
            return Adapted(lambda query: target.run(query=query, **args)["documents"])
    function = _method_for(role, target)
    return Adapted(partial(function, **args)) if callable(function) else None


def _method_for(role: Role, target: Any) -> Any:
    """Return the object's method that suits the role, or else the target itself."""
    if inspect.isroutine(target):
        return target
    for name in _METHODS.get(role, ()):
        method = getattr(target, name, None)
        if callable(method):
            return method
    return target


def _haystack_pipeline(pipeline: Any, args: Mapping[str, Any]) -> Callable[[str], Any]:
    """Return a function that runs the pipeline.

    The query goes to each open input for one. The passages are the last `documents` that a component gives.
    """
    last = _last_components_with_documents(pipeline.graph)
    query_inputs = {}
    for component, inputs in pipeline.inputs().items():
        names = [name for name in inputs if name in _QUERY_NAMES]
        if names:
            query_inputs[component] = names
    if len(last) != 1 or not query_inputs:
        raise RankgateError(
            "this Haystack pipeline needs an input named query or text, and one last component with documents",
            "Name a function that runs it and returns the documents.",
        )
    _warm_up(pipeline)

    def search(query: str) -> Any:
        data = {component: dict.fromkeys(names, query) for component, names in query_inputs.items()}
        for component, inputs in args.items():
            data[component] = {**data.get(component, {}), **inputs}
        outputs = pipeline.run(data, include_outputs_from=set(last))
        return outputs[last[0]]["documents"]

    return search


def _last_components_with_documents(graph: Any) -> list[str]:
    """Return the components that give documents, and lead to no other that does."""
    descendants = import_module("networkx").descendants
    with_documents = {name for name, node in graph.nodes(data=True) if "documents" in node["output_sockets"]}
    return [name for name in sorted(with_documents) if with_documents.isdisjoint(descendants(graph, name))]


def _warm_up(target: Any) -> None:
    if hasattr(target, "warm_up"):
        target.warm_up()


class _Reranked(NamedTuple):
    """A passage that a framework's reranker returned."""

    position: int | None
    """Among those that it was given. None if it dropped the metadata that says so."""
    text: str
    score: Any


def _fields(docs: Sequence[str]) -> Iterable[tuple[str, str, dict[str, Any]]]:
    """Yield each passage's text, id and metadata. The metadata says its position, since a reranker may copy it."""
    for position, doc in enumerate(docs):
        name = getattr(doc, "id", None) or str(position)
        metadata = {**getattr(doc, "metadata", {}), _POSITION_KEY: position}
        yield str(doc), name, metadata


def _langchain(compressor: Any, args: Mapping[str, Any], query: str, docs: Sequence[str]) -> list[_Reranked]:
    document = import_module("langchain_core.documents").Document
    given = [document(text, id=name, metadata=metadata) for text, name, metadata in _fields(docs)]
    returned = compressor.compress_documents(given, query, **args)
    return [
        _Reranked(doc.metadata.get(_POSITION_KEY), doc.page_content, doc.metadata.get("relevance_score"))
        for doc in returned
    ]


def _llama_index(step: Any, args: Mapping[str, Any], query: str, docs: Sequence[str]) -> list[_Reranked]:
    schema = import_module("llama_index.core.schema")
    hidden = {"excluded_embed_metadata_keys": [_POSITION_KEY], "excluded_llm_metadata_keys": [_POSITION_KEY]}
    given = [
        schema.NodeWithScore(node=schema.TextNode(text=text, id_=name, metadata=metadata, **hidden))
        for text, name, metadata in _fields(docs)
    ]
    returned = step.postprocess_nodes(given, query_str=query, **args)
    return [_Reranked(node.metadata.get(_POSITION_KEY), node.text, node.score) for node in returned]


def _haystack(ranker: Any, args: Mapping[str, Any], query: str, docs: Sequence[str]) -> list[_Reranked]:
    document = import_module("haystack").Document
    given = [document(content=text, id=name, meta=metadata) for text, name, metadata in _fields(docs)]
    query_argument = {"query": query} if "query" in inspect.signature(ranker.run).parameters else {}
    _warm_up(ranker)
    returned = ranker.run(documents=given, **query_argument, **args)["documents"]
    return [_Reranked(doc.meta.get(_POSITION_KEY), doc.content, doc.score) for doc in returned]


_RERANKERS = {
    "compress_documents": _langchain,
    "postprocess_nodes": _llama_index,
    "__haystack_input__": _haystack,
}
"""The adapter of each framework's rerankers, by an attribute that they have."""


def _scores(rerank: Callable[..., list[_Reranked]], query: str, docs: Sequence[str]) -> list[float | None]:
    """Return a reranker's score for each passage, or None for one that it dropped."""
    positions_by_text: dict[str, deque[int]] = defaultdict(deque)
    for position, doc in enumerate(docs):
        positions_by_text[doc].append(position)

    scores: dict[int, Any] = {}  # By position, in the order returned.
    for passage in rerank(query, docs):
        if passage.position is not None:
            position = passage.position
        elif positions_by_text[passage.text]:
            position = positions_by_text[passage.text].popleft()
        else:
            raise ValueError("it returned a passage that it was not given; test it as part of a pipeline")
        scores.setdefault(position, passage.score)

    # The order that it returns is what ships, so its own scores stand only where they give that order.
    if not _scores_give_their_order(scores):
        scores = {position: len(docs) - rank for rank, position in enumerate(scores)}
    return [float(scores[position]) if position in scores else None for position in range(len(docs))]


def _scores_give_their_order(scores: dict[int, Any]) -> bool:
    """Return whether sorting by score, with ties by position, would leave these in the order that they have."""
    if not all(isinstance(score, Real) for score in scores.values()):
        return False
    keys = [(score, -position) for position, score in scores.items()]
    return not any(upper < lower for upper, lower in pairwise(keys))
