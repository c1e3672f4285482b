version: 1
datasets:
  pools: {path: pools.jsonl}
first_stages:
  given: {kind: given}
scorers: [new]
probes: {run: [ties]}
profiles:
  default: {default: new}
