name: rankgate

on:
  pull_request:
  push:
    branches: [main, master]

permissions:
  contents: read

jobs:
  gates:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      GATES: gates

      BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # Models and scores only: the rest of rankgate's cache holds passage text.
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/huggingface/hub
            .rankgate/scores
          key: rankgate-${{ github.sha }}
          restore-keys: rankgate-
      # Your requirements must include pytest-rankgate, with its extra "local" for local models.
      - name: Install
        run: |
          if [ -f requirements.txt ]; then pip install -r requirements.txt; fi
          if [ -f pyproject.toml ]; then pip install --editable ".[local]"; fi
          command -v rankgate || { echo "::error::Add pytest-rankgate to your requirements."; exit 1; }
      - name: Gates
        run: |
          # The change that adds the suite has no base to be compared with.
          if git cat-file -e "$BASE:$GATES/suite.yaml"; then set -- --rankgate-base "$BASE"; fi
          pytest "$GATES" "$@"
      - name: Report
        if: ${{ !cancelled() }}
        run: rankgate report --suite "$GATES" --out "$RUNNER_TEMP/report.html"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: rankgate-report
          path: ${{ runner.temp }}/report.html
