def score(query, docs):
    return [len(doc) for doc in docs]
