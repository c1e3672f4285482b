version: 1
kind: python
code: length.py:score
recorded: true
