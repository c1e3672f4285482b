# What is gated. Paths start from the folder that holds gates/.
version: 1

# Whether logs, summaries and artifacts in CI may quote queries and passages.
publish_text: true

datasets:
  builtin:
    path: fixtures/builtin
    language: english

first_stages:
  bm25:
    top_k: 30

# Names of files in scorers/. Only these are gated.
scorers:
  - minilm-l6
  - minilm-l12

quality:
  metrics: [ndcg@10, recall@5, recall@10, mrr@10]
  max_mean_drop: 0.002
  max_slice_drop: 0.002
  max_query_drop: 0.1
