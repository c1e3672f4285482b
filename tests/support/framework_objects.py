"""Retrievers and rerankers as users of each framework write them. They rank by shared words."""

import re
from dataclasses import replace

import haystack
from haystack.components.builders import PromptBuilder
from haystack.components.rankers import MetaFieldRanker
from haystack.components.retrievers.in_memory import InMemoryBM25Retriever
from haystack.document_stores.in_memory import InMemoryDocumentStore
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import InMemoryVectorStore
from llama_index.core import VectorStoreIndex
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import NodeWithScore, TextNode

TEXTS = {"hen": "hens sleep on perches", "fox": "red foxes eat voles", "den": "foxes dig dens"}


def shared(query, text):
    first, second = ({word[:5] for word in re.findall(r"\w{3,}", each.lower())} for each in (query, text))
    return len(first & second)


def embed(text):
    return [float(word in text.split()) for word in ("foxes", "eat", "hens")]


class Words(Embeddings):
    def embed_query(self, text):
        return embed(text)

    def embed_documents(self, texts):
        return list(map(embed, texts))


class LlamaWords(BaseEmbedding):
    def _get_text_embedding(self, text):
        return embed(text)

    def _get_query_embedding(self, query):
        return embed(query)

    async def _aget_query_embedding(self, query):
        return embed(query)


langchain_retriever = InMemoryVectorStore.from_documents(
    [Document(text, id=name, metadata={"source": f"{name}.md"}) for name, text in TEXTS.items()], Words()
).as_retriever()
langchain_chain = langchain_retriever | (lambda docs: docs[:2])


def llama_index_retriever(k):
    nodes = [
        TextNode(text=text, id_=name, metadata={"file_name": f"{name}.md"}) for name, text in TEXTS.items()
    ]
    return VectorStoreIndex(nodes, embed_model=LlamaWords()).as_retriever(similarity_top_k=k)


store = InMemoryDocumentStore()
store.write_documents(
    [
        haystack.Document(id=name, content=text, meta={"file_path": f"{name}.md"})
        for name, text in TEXTS.items()
    ]
)
haystack_retriever = InMemoryBM25Retriever(store)
haystack_pipeline = haystack.Pipeline()
haystack_pipeline.add_component("retriever", InMemoryBM25Retriever(store))


def haystack_with_a_prompt(k):
    pipeline = haystack.Pipeline()
    pipeline.add_component("retriever", InMemoryBM25Retriever(store))
    pipeline.add_component("ranker", Ranker(k))
    pipeline.add_component("prompt", PromptBuilder("{{ documents }} {{ question }}", required_variables="*"))
    pipeline.connect("retriever", "ranker")
    pipeline.connect("ranker", "prompt.documents")
    return pipeline


class Compressor(BaseDocumentCompressor):
    """Like the hosted ones, it returns copies with no id."""

    top_n: int

    def compress_documents(self, documents, query, callbacks=None):
        best = sorted(documents, key=lambda doc: -shared(query, doc.page_content))[: self.top_n]
        return [
            Document(
                doc.page_content, metadata=doc.metadata | {"relevance_score": shared(query, doc.page_content)}
            )
            for doc in best
        ]


class Postprocessor(BaseNodePostprocessor):
    top_n: int

    def _postprocess_nodes(self, nodes, query_bundle=None):
        scored = [
            NodeWithScore(node=each.node, score=shared(query_bundle.query_str, each.text)) for each in nodes
        ]
        return sorted(scored, key=lambda each: -each.score)[: self.top_n]


class Filter(BaseNodePostprocessor):
    """It gives no scores."""

    def _postprocess_nodes(self, nodes, query_bundle=None):
        return [each for each in nodes if shared(query_bundle.query_str, each.text)]


@haystack.component
class Ranker:
    def __init__(self, top_n):
        self.top_n = top_n

    @haystack.component.output_types(documents=list[haystack.Document])
    def run(self, query: str, documents: list[haystack.Document]):
        scored = [replace(doc, score=shared(query, doc.content)) for doc in documents]
        return {"documents": sorted(scored, key=lambda doc: -doc.score)[: self.top_n]}


llama_index_filter = Filter()
haystack_newest = MetaFieldRanker("year", top_k=2)
