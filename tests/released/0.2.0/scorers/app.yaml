version: 1
kind: pipeline
code: app.py:search
