version: 1
kind: cross-encoder
model: cross-encoder/ms-marco-MiniLM-L6-v2
max_chars: 2000
