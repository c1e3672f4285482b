version: 1
kind: python
code: large.py:score
recorded: true
