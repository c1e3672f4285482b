"""A folder of Markdown, text, PDF, HTML and Word files, cut into passages."""

from __future__ import annotations

import os
import warnings
from pathlib import Path

from rankgate.data.formats.workbooks import require_unpackable
from rankgate.errors import RankgateError
from rankgate.files import open_text
from rankgate.words import without_spaces

_HTML = {".html", ".htm", ".xhtml"}
_MARKDOWN = {".md", ".markdown", ".mdx", ".docx", *_HTML}
"""Files that are Markdown or are turned into it, so that they are cut at their headings."""
READABLE = _MARKDOWN | {".txt", ".text", ".rst", ".pdf"}
MAX_DOCUMENT_CHARS = 200_000_000
MAX_HTML_BYTES = 20_000_000


def document_files(folder: Path) -> tuple[dict[str, Path], list[str]]:
    """Return the files that can be read, by name, and the names of the others.

    Hidden files and Word's locks are ignored.
    """
    if not folder.is_dir():
        raise RankgateError("no such folder", "The corpus is a folder of documents.", path=folder)
    files: dict[str, Path] = {}
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in names:
            if not name.startswith((".", "~$")):
                path = Path(parent, name)
                files[path.relative_to(folder).as_posix()] = path
    readable = {name: files[name] for name in sorted(files) if files[name].suffix.lower() in READABLE}
    if not readable:
        remedy = f"Documents end in {', '.join(sorted(READABLE))}."
        raise RankgateError("the folder holds no documents", remedy, path=folder)
    return readable, sorted(files.keys() - readable.keys())


def read_document(path: Path) -> str:
    if path.suffix.lower() == ".pdf":
        return _read_pdf(path)
    if path.suffix.lower() in (".docx", *_HTML):
        return _as_markdown(path)
    with open_text(path) as file:
        text = file.read(MAX_DOCUMENT_CHARS + 1)
    if len(text) > MAX_DOCUMENT_CHARS:
        raise RankgateError(f"longer than {MAX_DOCUMENT_CHARS:,} characters", "Split it.", path=path)
    return text


def chunk(name: str, text: str, size: int, overlap: int) -> dict[str, str]:
    """Return the passages of one document, by id."""
    from semantic_text_splitter import MarkdownSplitter, TextSplitter

    splitter = MarkdownSplitter if Path(name).suffix.lower() in _MARKDOWN else TextSplitter
    pieces = splitter(size, overlap=overlap).chunks(text)
    return {passage_id(name, number): piece for number, piece in enumerate(pieces, 1)}


def passage_id(source: str, number: int) -> str:
    """Return an id like `guide.md#3`. Ids hold no white space, so that run files can name them."""
    return f"{without_spaces(source.replace('%', '%25'))}#{number}"


def _as_markdown(path: Path) -> str:
    """Return the text that a page or a Word document shows, with its headings, lists and tables."""
    import mammoth  # type: ignore[import-untyped]
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    try:
        if path.suffix.lower() == ".docx":
            require_unpackable(path, "Split it.")
            with path.open("rb") as file:
                page = mammoth.convert_to_html(file, convert_image=lambda image: []).value
        elif path.stat().st_size > MAX_HTML_BYTES:
            raise RankgateError(f"larger than {MAX_HTML_BYTES:,} bytes", "Split it.", path=path)
        else:
            page = path.read_bytes()
        with warnings.catch_warnings(action="ignore"):
            soup = BeautifulSoup(page, "lxml")
        for unseen in soup.select("title, script, style, template, noscript, nav, svg, [hidden]"):
            unseen.extract()
        converter = MarkdownConverter(
            heading_style="atx",
            bullets="-",
            table_infer_header=True,
            strip=["a", "img", "b", "strong", "i", "em"],
            escape_asterisks=False,
            escape_underscores=False,
        )
        return str(converter.convert_soup(soup))
    except RankgateError:
        raise
    except Exception as error:  # These libraries have no error of their own for a damaged file.
        remedy = "Repair it, remove its password, or take it out of the corpus."
        cause = f"the document cannot be read ({type(error).__name__})"
        raise RankgateError(cause, remedy, path=path) from None


def _read_pdf(path: Path) -> str:
    import pypdfium2

    try:
        with pypdfium2.PdfDocument(path) as pdf:
            pages = [page.get_textpage().get_text_bounded() for page in pdf]
    except (pypdfium2.PdfiumError, OSError) as error:
        remedy = "Repair it, remove its password, or take it out of the corpus."
        raise RankgateError(f"the PDF cannot be read ({error})", remedy, path=path) from None
    # PDFium marks a hyphen at the end of a line with U+0002.
    return "\n\n".join(pages).replace("\r\n", "\n").replace("\x02", "")
