"""The report in a real browser with no network, and the export."""

import csv
import json
import shutil

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect, sync_playwright

from project import MARKER

UPDATE = "--rankgate-update"
HOSTILE = "=1+1 </script><img src=x onerror=alert(1)> | [red]x"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def page(browser):
    """Fails the test on any console error, dialog or request."""
    context, trouble = browser.new_context(offline=True), []
    opened = context.new_page()
    opened.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    opened.on("pageerror", lambda error: trouble.append(str(error)))
    opened.on("dialog", lambda dialog: trouble.append(dialog.dismiss() or "dialog"))
    opened.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))
    yield opened
    context.close()
    assert trouble == []


def report(project, **env):
    project.write("knobs.py", "raise SystemExit('the report must not call a scorer')")
    project.rankgate("report", "--out", "report.html", **env).passed()
    return (project.root / "report.html").as_uri()


def test_filter_open_a_query_and_follow_its_link(gated, page):
    gated.commit()
    gated.lose(1)
    gated.gates(UPDATE, "--rankgate-reason", "why").passed()
    gated.commit()
    gated.lose(1, 7, 12)
    gated.gates().failed()
    page.goto(report(gated))
    expect(page.locator("h1")).to_have_text("5 of 7 gates failed")
    expect(page.locator("#scorers")).to_contain_text("-0.0228")
    expect(page.locator("#scorers")).to_contain_text("not measured")
    expect(page.locator("#datasets")).to_contain_text("nDCG@10 across commits")
    page.click("header a:text('q7')")
    expect(page.locator("#permalink")).to_have_text("q7")
    page.select_option("#outcome", "worse")
    expect(page.locator("#list b")).to_have_text(["q12", "q7"])
    page.select_option("#slice", "half=1")
    expect(page.locator("#list b")).to_have_text(["q7"])
    page.click("#list a")
    expect(page.locator("#permalink")).to_have_text("q7")
    expect(page.locator(".relevant b")).to_have_text(["1. a7", "4. a7"])
    link = page.url
    page.goto("about:blank")
    page.goto(link)
    expect(page.locator("#detail h3")).to_have_text("q7 explain topic7")
    expect(page.locator("#detail h3")).to_be_in_viewport()
    page.fill("#search", "TOPIC33")
    expect(page.locator("#list b")).to_have_text(["q33"])


def test_matched_evidence_saved_responses_and_curves(project, server, page):
    project.write("docs/a.md", "Parking is\nfree (always).")
    project.write("docs/b.md", "Parking permits are blue.")
    project.write("labels.csv", "query,expected\nIs parking free?,is FREE (always)\n")
    server.scorer(
        project, "jev", "scorers/judge.yaml", price={"as_of": "2027-01-01", "per_million_input_tokens": 1}
    )
    project.rankgate("init", "--dataset", "labels.csv", "--corpus", "docs", "--scorer", "judge").passed()
    project.edit("gates/suite.yaml", "run: []", "run: [calibration, order]")
    project.gates(UPDATE, only="quality or probes or latency").passed()
    calls = len(server.calls)
    page.goto(report(project))
    expect(page.locator("#detail mark")).to_have_text(["is free (always)"] * 2)
    expect(page.locator("#detail details")).to_contain_text("jev-1.13.0")
    for title in ("against latency", "against cost", "Reliability of probabilities", "Score by position"):
        expect(page.locator("figure", has_text=title).locator("svg")).to_have_count(1)
    assert len(server.calls) == calls


def test_hostile_text_appears_as_typed_and_does_nothing(project, page):
    project.start()
    for name in ("queries", "corpus"):
        project.edit(f"data/{name}.jsonl", '"text": "', f'"text": "{HOSTILE} ')
    project.edit("data/queries.jsonl", '"half": 1', f'"half": "{HOSTILE}"')
    project.edit("gates/suite.yaml", "publish_text: false", "publish_text: true")
    project.gates(UPDATE).passed()
    project.lose(1)
    project.gates(GITHUB_STEP_SUMMARY="step.md", FORCE_COLOR="1").failed(f'"{HOSTILE} explain')
    page.set_content(MarkdownIt("commonmark", {"html": True}).enable("table").render(project.read("step.md")))
    expect(page.locator("li", has_text="q1")).to_contain_text(HOSTILE)
    expect(page.locator("img")).to_have_count(0)

    page.goto(report(project))
    for place in ("header", "#list", "#detail h3", "#datasets table"):
        expect(page.locator(place)).to_contain_text(HOSTILE)
    expect(page.locator(".relevant p").first).to_contain_text(HOSTILE)
    expect(page.locator("img")).to_have_count(0)

    project.rankgate("export", "--out", "out").passed()
    for name in ("queries", "passages"):
        assert next(csv.DictReader(project.read(f"out/{name}.csv").splitlines()))["text"].startswith(
            f"'{HOSTILE}"
        )
    assert json.loads(project.read("out/evidence.json"))["queries"][0]["text"].startswith(HOSTILE)


def test_private_text_stays_out_of_a_report_made_in_ci_and_of_any_export(gated, page):
    gated.lose(1)
    gated.gates().failed(MARKER)
    page.goto(report(gated, CI="true"))
    expect(page.locator(".relevant b")).to_have_text(["1. a1", "4. a1"])
    gated.rankgate("export", "--out", "out").passed()
    unpacked = json.dumps(page.evaluate("unpack(0)"))
    for text in (page.content(), unpacked, *map(bytes.decode, gated.snapshot("out").values())):
        assert MARKER not in text
        assert "explain topic" not in text


def test_exported_runs_give_the_same_figures(gated):
    gated.edit("gates/suite.yaml", "path: data", "path: data\n    attribution: Made up")
    gated.lose(1)
    gated.gates().failed()
    gated.rankgate("export", "--out", "out").passed()
    (dataset,) = json.loads(gated.read("out/evidence.json"))["datasets"]
    assert (dataset["attribution"], len(dataset["sources"]), dataset["scorers"][0]["latency"]) == (
        "Made up",
        3,
        None,
    )
    runs = [f"out/data/bm25/{name}.run" for name in ("no-reranker", "mine-baseline", "mine")]
    systems = gated.rankgate("compare", "--qrels", "out/data/bm25/qrels.txt", *runs, "--json").json["systems"]
    assert [systems[0]["metrics"], systems[2]["metrics"]] == [
        dataset["floor"],
        dataset["scorers"][0]["metrics"],
    ]
    assert systems[1]["metrics"]["ndcg@10"] == 1


def test_a_scorer_that_could_not_run_is_not_shown_with_its_earlier_result(gated):
    gated.write("knobs.py", "raise OSError")
    gated.gates().failed()
    gated.rankgate("export", "--out", "out").passed()
    exported = json.loads(gated.read("out/evidence.json"))
    assert (exported["gates"]["passed"], exported["datasets"][0]["scorers"][0]["origin"]) == (
        False,
        "baseline",
    )


def test_a_run_that_could_not_start_replaces_an_earlier_green_one(gated):
    gated.append("gates/test_quality.py", "def broken(:")
    gated.gates(GITHUB_STEP_SUMMARY="step.md").refused()
    gated.rankgate("report", "--out", "report.html").passed()
    for name in ("step.md", "report.html"):
        assert "the gates could not be loaded" in gated.read(name)
