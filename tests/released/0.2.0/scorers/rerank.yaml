version: 1
kind: python
code: app.py:score
