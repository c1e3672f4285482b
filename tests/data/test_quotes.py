"""Where a quote is found, and where it is not."""

import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankgate import RankgateError
from rankgate.data.corpus.documents import read_document
from rankgate.data.quote_finder import QuoteFinder


def holds(text, quote):
    return QuoteFinder({"other": "Something else.", "it": text}).passages_with(quote) == ["it"]


@pytest.mark.parametrize(
    ("text", "quote"),
    [
        ("In 2023 it was 23.", "23"),
        ("Wait 3-5 days", "5 days"),
        ("It opens after [ninety\ndays](a_(b).md#wait) of work", "after ninety days of work"),
        ("See [the form][1] first", "see the form first"),
        ("See [it](https://example.invalid/a)", "https://example.invalid/a"),
        ("Paid *only* or _never_ or ~~not~~ or __bold__", "paid only or never or not or bold"),
        ("Paid only now", "paid *only* now"),
        ("> > Badges must be worn\n> > above the waist", "worn above the waist"),
        ("## Rules\n\n- be kind\n- be quick", "Rules be kind be quick"),
        ("| Grade | 28 days |", "Grade 28 days"),
        ("Set max\\_size to <b>5</b> &amp; wait", "max_size to 5 & wait"),
        ("a per\u2011device key", "a per-device key"),
        ("a per-\ndevice key", "a per-device key"),
        ("a reim-\nbursed fare", "reimbursed fare"),
        ("a 45-\nday wait", "45-day wait"),
        ("pages 10\u201320 of the \ufb01nal re\u00adport", "10-20 of the final report"),
        ("员工每年有23天带薪假期", "23天带薪"),
        ("수도는 서울입니다", "서울"),
        ("Use C++ (not C#).", "C++"),
    ],
)
def test_found(text, quote):
    assert holds(text, quote)


@pytest.mark.parametrize(
    ("text", "quote"),
    [
        ("Moved in 2023.", "23"),
        ("在2023年", "23"),
        ("Within 45 days", "5 days"),
        ("Within 1.5 days", "5 days"),
        ("It costs 1,500", "500"),
        ("It costs 23.50", "costs 23"),
        ("pages 10-20", "1020"),
        ("2*3", "23"),
        ("It is unpaid", "paid"),
        ("Set max_ack_delay", "ack_delay"),
        ("भारतीय रेल", "भारत"),
        ("Anything", "**"),
    ],
)
def test_not_found(text, quote):
    assert not holds(text, quote)


WORDS = [f"word{n}" for n in range(400)]


@given(st.integers(0, 300), st.integers(25, 100), st.integers(0, 300), st.integers(10, 100))
def test_a_long_quote_is_met_by_a_passage_that_shares_half_of_the_shorter(
    start, length, our_start, our_length
):
    theirs, ours = WORDS[start : start + length], WORDS[our_start : our_start + our_length]
    shared, *sizes = (len("".join(words)) for words in (set(theirs) & set(ours), theirs, ours))
    assert holds("\n".join(ours), " ".join(theirs)) == (shared >= 40 and 2 * shared >= min(sizes))


def test_a_long_quote_survives_a_title_and_a_cut_word_but_no_edit():
    quote = " ".join(WORDS[100:160]).title()
    assert holds("Staff handbook\n" + " ".join(WORDS[120:200]).title(), quote)
    assert holds(quote[103:] + " and so on" * 50, quote)
    assert not holds(quote.replace("Word150", "Word999"), quote)


def test_many_quotes_at_once_are_found_as_each_is_alone():
    passages = {str(n): "é\ud800 " + " ".join(WORDS[n : n + 40]) for n in range(0, 400, 20)}
    quotes = [" ".join(WORDS[n : n + length]) for n in range(0, 360, 6) for length in (1, 8, 35)]
    together, alone = QuoteFinder(passages), QuoteFinder(passages)
    together.expect(quotes)
    found = list(map(together.passages_with, quotes))
    assert found == list(map(alone.passages_with, quotes))
    assert all(found)


def test_a_hyphen_at_the_end_of_a_line_of_a_pdf(project):
    from matplotlib.figure import Figure

    figure = Figure()
    figure.text(0.1, 0.5, "The wifi uses a per-\ndevice key, and is reim-\nbursed.")
    figure.savefig("a.pdf")
    text = read_document(Path("a.pdf"))
    assert holds(text, "a per-device key, and is reimbursed")


def test_a_page_is_read_as_it_shows(project):
    page = """<meta charset="windows-1252"><title>Tab</title><style>p {}</style><nav>Menu</nav><h1>Café</h1>
        <p>Opens <a href="x">at</a> <em>eight</em>&nbsp;for staff_only<script>hidden()</script></p><p>Closes late"""
    Path("a.html").write_bytes(page.encode("cp1252"))
    assert read_document(Path("a.html")) == "# Café\n\nOpens at eight\xa0for staff_only\n\nCloses late"


def test_a_word_document_with_a_table(project):
    def paragraph(*runs):
        return f"<w:p>{''.join(f'<w:r><w:t>{run}</w:t></w:r>' for run in runs)}</w:p>"

    table = (
        f"<w:tbl><w:tr><w:tc>{paragraph('Grade 7')}</w:tc><w:tc>{paragraph('28 days')}</w:tc></w:tr></w:tbl>"
    )
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile("a.docx", "w") as archive:
        body = f"<w:body>{paragraph('Leave is pa', 'id.')}{table}</w:body>"
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{space}">{body}</w:document>')
    text = read_document(Path("a.docx"))
    assert (holds(text, "leave is paid"), holds(text, "Grade 7 28 days")) == (True, True)
    with pytest.raises(RankgateError, match=r"b\.docx: the document cannot be read"):
        read_document(project.write("b.docx", "not a zip"))
