import app


def score(query, docs):
    return [2 * app.worth(query, doc) for doc in docs]
