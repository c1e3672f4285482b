version: 1
kind: cross-encoder
model: BAAI/bge-reranker-v2-m3
max_chars: 2000
# It reads up to 8,192 tokens; its makers cut at 512 in their examples.
max_tokens: 512
