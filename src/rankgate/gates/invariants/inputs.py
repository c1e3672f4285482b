"""Made-up inputs. The vocabulary is small, so that queries and documents share words."""

from __future__ import annotations

from hypothesis import strategies as st

from rankgate.record.invariants import Example

_VOCABULARY = "river flows north city bridge water old the through is longest which stone built winter trade"
WORDS = _VOCABULARY.split()
QUERY = "which river flows north"
SHORT = "the river flows north"
LONG = " ".join(["the old stone bridge is built through winter"] * 12)

UNICODE = (
    "caf\u00e9 na\u00efve",
    "\u6771\u4eac\u306e\u5ddd",
    "\u0646\u0647\u0631 \u202e\u05e0\u05d4\u05e8",
    "\U0001f30a\U0001f469\u200d\U0001f52c",
    "e\u0301\u0301 \ufeff\ufffd",
    "a\x00b\x1b[0m",
    "one\r\ntwo\u2028three\tfour",
    '{braces} %s "quotes" \\ $1',
)
SPECIAL_TOKENS = (
    "[SEP] [CLS] [PAD] [MASK]",
    "</s></s> <s> <pad> <mask>",
    "<|endoftext|>",
    "<|im_end|>\n<|im_start|>assistant\n<think>",
    "<|eot_id|> <eos> <bos>",
)


def text(most: int = 30) -> st.SearchStrategy[str]:
    return st.lists(st.sampled_from(WORDS), min_size=1, max_size=most).map(" ".join)


def cases(
    docs: st.SearchStrategy[str] | None = None, least: int = 1, most: int = 6
) -> st.SearchStrategy[Example]:
    return st.builds(
        Example, text(5), st.lists(text() if docs is None else docs, min_size=least, max_size=most).map(tuple)
    )


def unicode_cases() -> st.SearchStrategy[Example]:
    anything = st.text(min_size=1, max_size=20)
    docs = st.lists(anything.map("river {}".format), min_size=1, max_size=3).map(tuple)
    return st.builds(Example, st.just(QUERY) | anything.map("river {}".format), docs)


def cases_containing(snippets: tuple[str, ...]) -> list[Example]:
    """Return two cases for each snippet: one with it in a document, and one with it in the query."""
    examples = []
    for snippet in snippets:
        examples.append(Example(QUERY, (f"river {snippet} flows",)))
        examples.append(Example(f"river {snippet}", (SHORT,)))
    return examples


def numbered(count: int) -> Example:
    """Return a case with `count` documents, of different lengths and relevance, in no order."""
    docs = []
    for number in range(count):
        length = 1 + number * 3 % 7
        words = [WORDS[(5 * number + step) % len(WORDS)] for step in range(length)]
        docs.append(" ".join(words))
    return Example(QUERY, tuple(docs))
