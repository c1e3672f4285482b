# What is gated. Paths start from the folder that holds gates/.
version: 1

# Whether logs, summaries and artifacts in CI may quote queries and passages.
publish_text: false

datasets:
  questions:
    path: questions.csv
    corpus: docs

first_stages:
  bm25:
    top_k: 30

# Names of files in scorers/. Only these are gated.
scorers:
  - rerank
  - app
  - large

quality:
  primary_metric: ndcg@10
  metrics: [ndcg@10, recall@5, recall@10, mrr@10]
  max_mean_drop: 0.002
  max_slice_drop: 0.002
  max_query_drop: 0.1

# For queries with no labels: the most nDCG@10 that a change may cost at worst.
drift:
  max_worst_loss: 0.02

# Any of: nothing-relevant, calibration, confidence, negation, order, ties, repeatability.
probes:
  run: [ties]

# With --rankgate-base REF, no scorer may take more than this times its time there.
latency:
  max_ratio: 1.25

# Each is a test. `adopt: true` asks for a verdict instead of just the means.
expectations:
#  - {scorer: app, over: first-stage, by: 0.02}
#  - {scorer: qwen3-4b, over: bge-reranker-v2-m3, by: 0.02}
#  - {scorer: qwen3-4b, over: bge-reranker-v2-m3, metric: recall@10}

# A default changes only after `rankgate decide CHALLENGER --profile NAME --record`.
profiles:
  default:
    default: rerank
    margin: 0.02
    guardrails:
      max_recall_drop: 0.01
      max_slice_drop: 0.05
      max_degraded_share: 0.15
      max_new_regressions: 0
      max_latency_ratio: 1.5
  fast:
    default: rerank
    goal: no-worse # and faster or cheaper
    margin: 0.02
    guardrails:
      max_recall_drop: 0.02
  quality:
    default: rerank
    margin: 0.02
    guardrails:
      max_recall_drop: 0.01
      max_slice_drop: 0.05
      max_new_regressions: 0
