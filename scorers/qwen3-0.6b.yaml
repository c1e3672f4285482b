version: 1
kind: qwen3
model: Qwen/Qwen3-Reranker-0.6B
max_chars: 2000
instruction: Given a web search query, retrieve relevant passages that answer the query
