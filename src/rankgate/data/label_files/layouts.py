"""What the columns of a file of labels may be called: our own names, and those of other tools."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

ROLES: dict[str, tuple[str, ...]] = {
    "query": ("query", "question", "query_text", "queries", "questions", "user_input"),
    "id": ("id", "_id", "query_id", "question_id", "qid"),
    "evidence": ("expected", "expected_answer", "expected_text", "evidence"),
    "answer": ("answer", "answers"),
    "document": ("doc_id", "doc_ids", "docid", "document_id", "corpus_id", "passage_id", "document", "doc", "file"),
    "grade": ("grade", "relevance", "label", "relevant", "rating"),
    "match": ("match",),
    "judge": ("judge",),
    "dimensions": ("dimensions",),
    "candidates": ("candidates", "passages"),
    "positive": ("positive", "positive_passages"),
    "negative": ("negative", "negative_passages"),
}  # fmt: skip
"""Each role's names, in order of precedence."""
CANDIDATE_GRADES = ("grade", "relevance", "label", "relevant", "is_selected")
"""What a candidate's own grade may be called. Its `rating` may be a shop's stars, and its `score` a retriever's."""


class Layout(NamedTuple):
    """A tool's file, known by the columns in `marks`. `roles` fills the roles that our own names leave open."""

    name: str
    marks: str
    roles: Mapping[str, str]
    """A column may be a regular expression, and only `negative` takes more than one."""
    others: str = ""
    """Columns that are known to hold no labels, such as a model's answer or what a retriever returned."""
    noise: str = ""
    """A pattern that the tool adds to its passages."""
    separator: str = ""
    """The pattern between passages that share a cell."""
    only_with: str = ""
    """A column that is empty where the passage does not answer the question."""


_RAGAS = "reference response retrieved_contexts retrieved_context_ids rubrics"
_DEEPEVAL = "actual_output expected_output retrieval_context source_file comments additional_metadata"
LAYOUTS = (
    Layout("Ragas", "user_input reference_contexts", {"evidence": "reference_contexts"}, _RAGAS, r"^<\d+-hop>"),
    Layout("Ragas", "user_input reference_context_ids", {"document": "reference_context_ids"}, _RAGAS),
    Layout("Ragas 0.1", "question contexts ground_truth evolution_type", {"evidence": "contexts"}, "ground_truth"),
    Layout(
        "DeepEval", "input context", {"query": "input", "evidence": "context"}, _DEEPEVAL,
        separator=r"(?<![ |:-])\|(?![ |:\n-])",
    ),
    Layout(
        "LlamaIndex", "query reference_contexts", {"evidence": "reference_contexts"},
        "reference_answer reference_answer_by query_by",
    ),
    Layout("LlamaIndex", "query relevant_docs corpus", {"positive": "relevant_docs", "corpus": "corpus"}),
    Layout("SQuAD", "question context answers title", {"positive": "context"}, "answers", only_with="answers"),
    Layout("FinanceBench", "question doc_name evidence_text", {"evidence": "evidence_text", "document": "doc_name"}),
    Layout("sentence-transformers", "positive documents", {"candidates": "documents"}),
    Layout("sentence-transformers", "query docs labels", {"candidates": "docs", "grade": "labels"}),
    Layout("", "candidates labels", {"grade": "labels"}),
    Layout("sentence-transformers", "anchor positive", {"query": "anchor", "negative": r"negative_\d+"}),
    Layout("sentence-transformers", "positive negative_1", {"negative": r"negative_\d+"}),
    Layout("FlagEmbedding", "query pos", {"positive": "pos", "negative": "neg"}, "pos_scores neg_scores prompt"),
    Layout("DPR", "question positive_ctxs", {"positive": "positive_ctxs", "negative": "(hard_)?negative_ctxs"}),
    Layout("Quepid", "query ratings", {"document": "ratings"}),
    Layout("Quepid", "query_text ratings", {"document": "ratings"}),
    Layout("Quepid", "placeholders relevant_documents", {"document": "relevant_documents"}, "placeholders"),
)  # fmt: skip

QUERY_COLUMNS = (*ROLES["query"], *(layout.roles["query"] for layout in LAYOUTS if "query" in layout.roles))


@lru_cache(256)
def column_name(name: object) -> str:
    """Return a column's name in its standard form: `Doc ID` and `doc-id` are both `doc_id`."""
    return re.sub(r"[\s-]+", "_", str(name).strip().lower())


def role_name(name: str) -> str:
    """Return the role that a key of `columns` stands for: `evidence` for `expected`, `document` for `doc id`."""
    name = column_name(name)
    for role, names in ROLES.items():
        if name in names:
            return role
    return name
