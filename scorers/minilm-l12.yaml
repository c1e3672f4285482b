version: 1
kind: cross-encoder
model: cross-encoder/ms-marco-MiniLM-L12-v2
max_chars: 2000
