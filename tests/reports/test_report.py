"""The report in a real browser with no network, and the export."""

import csv
import json
import os
import shutil

import pytest
from axe_playwright_python.sync_playwright import Axe
from markdown_it import MarkdownIt
from playwright.sync_api import expect, sync_playwright

from rankgate.decisions.files import record_decision
from rankgate.reports.export import export
from rankgate.reports.html import highlights
from rankgate.reports.html.report import render
from rankgate.reports.prose.decision import as_markdown

from inline import configure, decide, evidence, gates, saved_run
from project import MARKER, REPOSITORY

UPDATE = "--rankgate-update"
HOSTILE = "=1+1 </script><img src=x onerror=alert(1)> | [red]x"
LONG = "an-organisation-with-a-long-name.reranker-large-multilingual-v2-fp16"
PHONE = {"width": 375, "height": 667}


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


@pytest.fixture
def gated(project):
    project.start()
    assert not gates(project, update=True).failures
    return project


def report(project, **env):
    project.write("knobs.py", "raise SystemExit('the report must not call a scorer')")
    project.rankgate("report", "--out", "report.html", **env).passed()
    return (project.root / "report.html").as_uri()


def shown(project):
    return project.write("report.html", render(evidence(project))).as_uri()


def require_access(page):
    """In light on a wide screen, and in dark on a phone."""
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    for size, scheme in (({"width": 1280, "height": 800}, "light"), (PHONE, "dark")):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        found = (
            Axe().run(page, options={"resultTypes": ["violations"], "preload": False}).response["violations"]
        )
        assert [(each["id"], each["nodes"][0]["html"]) for each in found] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]


@pytest.mark.slow
def test_filter_open_a_query_and_follow_its_link(gated, page):
    gated.commit()
    gated.lose(1)
    assert not gates(gated, update=True, reason="why").failures
    gated.commit()
    gated.lose(1, 7, 12)
    gated.gates().failed()
    page.goto(report(gated))
    expect(page.locator("h1")).to_have_text("5 of 7 gates failed")
    expect(page.locator("#scorers")).to_contain_text("-0.0228")
    expect(page.locator("#scorers")).to_contain_text("not measured")
    expect(page.locator("#history")).to_contain_text("nDCG@10 across commits")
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
    expect(page.locator("#count")).to_contain_text("0 of 50")
    expect(page.locator("#detail")).to_have_text("No query matches.")
    page.select_option("#outcome", "")
    expect(page.locator("#permalink")).to_have_text("q33")
    page.click("nav a:text('History')")
    page.reload()
    expect(page.locator("#search")).to_have_value("TOPIC33")
    page.go_back()
    page.go_back()
    expect(page.locator("#list b")).to_have_text(["q7"])
    expect(page.locator("#outcome")).to_have_value("worse")


@pytest.mark.slow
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
    expect(page.locator("#datasets figcaption")).to_have_text(["Reliability of probabilities"])
    assert len(server.calls) == calls


@pytest.mark.slow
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


@pytest.mark.slow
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
    gates(gated)
    exported = json.loads(export(evidence(gated))["evidence.json"])
    assert (exported["gates"]["passed"], exported["datasets"][0]["scorers"][0]["origin"]) == (
        False,
        "could not be measured",
    )
    assert exported["datasets"][0]["scorers"][0]["metrics"] is None


def test_a_run_that_could_not_start_replaces_an_earlier_green_one(gated):
    gated.append("gates/test_quality.py", "def broken(:")
    gated.gates(GITHUB_STEP_SUMMARY="step.md").refused()
    gated.rankgate("report", "--out", "report.html").passed()
    for name in ("step.md", "report.html"):
        assert "the gates could not be loaded" in gated.read(name)


@pytest.fixture
def runs(project):
    project.dataset(queries=20)
    for name in ("a", LONG):
        saved_run(project, name, {}, queries=20)
    configure(
        project,
        datasets={"data": {"path": "data"}},
        scorers=["a", LONG],
        quality={"metrics": ["ndcg@10", "recall@2"]},
    )
    return project


@pytest.mark.slow
def test_each_kind_of_gate_has_its_line_on_a_phones_first_screen(project, page):
    project.start(queries=6)
    project.write("fixtures/known_regressions.yaml", "pins: [{query: q1, floor: 1}]")
    project.write("scorers/crash.yaml", "code: crash.py:score\n")
    project.write("crash.py", project.read("mine.py"))
    claims = [{"scorer": "mine", "over": "first-stage", "by": 0.5}]
    settings = {"quality": {"metrics": ["ndcg@10"], "max_slice_drop": 1}, "probes": {"run": ["ties"]}}
    configure(project, scorers=["mine", "crash"], profiles={"default": {"default": "mine"}}, **settings)
    assert not gates(project, "quality", "pinned", "probes", "flip", "first_stage", update=True).failures
    configure(
        project,
        expectations=claims,
        latency={"max_p95_ms": {"mine": 0.0001}, "queries": 1},
        profiles={"default": {"default": "crash"}},
    )
    project.lose(1)
    project.write("crash.py", "def score(query, docs): raise OSError('no weights')")
    project.append(
        "mine.py",
        "\nright = score\ndef score(query, docs): return right(query, docs) if docs[1:] else [0.123]\n",
    )
    project.write(
        "baselines/data/bm25/gone.quality.jsonl", project.read("baselines/data/bm25/mine.quality.jsonl")
    )
    project.edit("data/corpus.jsonl", "about topic5", "about nothing")
    project.gates(only=None).failed()
    page.set_viewport_size(PHONE)
    page.goto(shown(project))
    lines = page.locator("#failures li").all_inner_texts()
    for words in (
        "mine: nDCG@10 1.0000 -> 0.7384, limit 0.9980",
        "mine: nDCG@10 of the pin q1 1.0000 -> 0.4307",
        "mine: standard_gap",
        "mine is over its budget",
        "mine fails the invariant",
        "mine is at least first-stage +0.5 nDCG@10: FAILS",
        "the first stage of data/bm25 (its top 30): recall 1.0000 -> 0.8333",
        "The default of profile default changed",
        "No gate uses these baselines",
        "'crash' raised OSError",
    ):
        assert any(words in line for line in lines), (words, lines)
    for name in ("crash", "mine"):
        expect(page.locator("#failures li", has_text=name).first).to_be_in_viewport()
    expect(page.locator("#scorers tr", has_text="crash")).to_contain_text("could not be measured")
    expect(page.locator("#scorers tr", has_text="crash")).not_to_contain_text("1.0000")


@pytest.mark.slow
def test_a_failure_on_recall_is_not_shown_as_a_gain_and_the_next_run_forgets_it(runs, page):
    saved_run(runs, "a", dict.fromkeys(range(1, 6), 2), queries=20)
    configure(runs, quality={"max_slice_drop": 1, "max_query_drop": 1})
    gates(runs, reason="only the means count")
    saved_run(runs, "a", {0: 3}, queries=20)
    saved_run(runs, LONG, {7: 2, 8: 4}, queries=20)
    configure(runs, quality={"metrics": ["recall@2"], "max_slice_drop": 1, "max_query_drop": 1})
    gates(runs)
    page.set_viewport_size(PHONE)
    page.goto(shown(runs))
    line = page.get_by_text("a: recall@2 1.0000 -> 0.9500, limit 0.9980", exact=True)
    expect(line).to_be_in_viewport()
    expect(page.locator("#scorers .better")).to_have_count(0)
    expect(page.locator("#scorers .worse").first).to_have_text("-0.0500, failed")
    expect(page.locator("#worst a")).to_have_text(["q0", "q8", "q7"])
    require_access(page)
    gates(runs, "first_stage", update=True)
    page.goto(shown(runs))
    expect(page.locator("#worst")).to_have_count(0)
    expect(page.locator("#scorers td", has_text="not in this run")).to_have_count(2)


@pytest.mark.slow
def test_history_is_in_gits_order_with_each_commits_reason(runs, page):
    def commit(subject, date):
        runs.git("add", "--all")
        identity = {
            f"GIT_{role}_{key}": value
            for role in ("AUTHOR", "COMMITTER")
            for key, value in (("NAME", "t"), ("EMAIL", "t@example.invalid"), ("DATE", f"{date}T12:00:00"))
        }
        runs.run("git", "commit", "--quiet", "--message", subject, **identity).passed()

    runs.git("init", "--quiet")
    gates(runs, update=True)
    commit("Start", "2026-03-01")
    saved_run(runs, "a", {0: 3}, queries=20)
    gates(runs, update=True, reason="it is <b>twice</b> as fast")
    commit("Quantise, with a slow clock", "2026-01-01")
    saved_run(runs, "a", {}, queries=20)
    gates(runs, update=True)
    commit("Undo", "2026-02-01")
    page.goto(shown(runs))
    expect(page.locator("#history b")).to_have_text(["Undo", "Quantise, with a slow clock", "Start"])
    lowered = page.locator("#history ol > li").nth(1)
    for words in (
        "2026-01-01",
        "Reason: it is <b>twice</b> as fast",
        "a on data/bm25: ndcg@10 1.0000 -> 0.9750 (-0.0250)",
    ):
        expect(lowered).to_contain_text(words)


def test_a_reason_of_the_first_release_is_in_the_history(project):
    shutil.copytree(REPOSITORY / "tests/released/0.1.0", project.root, dirs_exist_ok=True)
    project.commit()
    headers = (
        json.loads(path.read_text().partition("\n")[0]) for path in project.root.glob("baselines/*/*/*")
    )
    reasons = {each["reason"] for header in headers for each in header.get("reasons") or ()}
    assert set(evidence(project).history[0].reasons) == reasons != set()


@pytest.mark.slow
def test_several_datasets_and_a_recorded_adopt_by_keyboard(runs, page):
    runs.dataset("more", queries=20)
    runs.edit("more/queries.jsonl", "explain", "describe")
    runs.edit("more/qrels/test.tsv", "q19\ta19", "q19\ta0")
    saved_run(runs, "a", dict.fromkeys(range(12), 4), queries=20)
    profile = {"default": "a", "metric": "mrr@10", "margin": 0.1}
    configure(
        runs, datasets={name: {"path": name} for name in ("data", "more")}, profiles={"default": profile}
    )
    record_decision(runs.root, decide(runs, LONG), as_markdown)
    configure(runs, profiles={"default": profile | {"margin": 0.9, "goal": "no-worse"}})
    gates(runs, "quality", "flip", update=True)
    (against_default,) = (each for each in evidence(runs).comparisons if each.incumbent == "a")
    assert (against_default.metric, against_default.goal, against_default.margin) == (
        "mrr@10",
        "no-worse",
        0.9,
    )
    configure(runs, profiles={"default": profile | {"margin": 0.9}})
    page.goto(shown(runs))
    expect(page.locator("#differences summary", has_text="over a,")).to_contain_text(
        "for profile default: ADOPT"
    )
    expect(page.locator("#differences summary", has_text="over a,")).not_to_contain_text("reject")
    expect(page.locator("#scorers .default")).to_have_count(2)
    expect(page.locator("#leaderboard h3:visible")).to_have_text("2 datasets and 40 queries")
    page.focus("#basis")
    page.keyboard.press("ArrowDown")
    page.reload()
    expect(page.locator("#leaderboard h3:visible")).to_contain_text("39 answerable queries")
    page.focus("#outcome")
    for key in ("Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#permalink")).to_have_text("q1")
    expect(page.locator("#detail")).to_be_focused()
    require_access(page)


@pytest.mark.slow
def test_a_judges_answers_and_responses_and_text_of_every_shape(project, server, page):
    code = "def park():\n    if free:\n\treturn 'parking'\n" + "    # parking, and so on\n" * 5
    project.write("docs/code.txt", code)
    project.write(
        "docs/a.md", "Parking is **free**, see [the staff guide](http://example.invalid/x) for more."
    )
    project.write(
        "docs/he.md",
        "\u05d4\u05d7\u05e0\u05d9\u05d4 \u05d7\u05d9\u05e0\u05dd \u05dc\u05e2\u05d5\u05d1\u05d3\u05d9\u05dd (parking).",
    )
    project.jsonl(
        "labels.jsonl",
        [{"id": "q", "query": "parking free", "expected": ["is free", "staff guide for more"]}],
    )
    server.scorer(project, "jev", "scorers/judge.yaml", strategy="choice")
    configure(
        project,
        datasets={"faq": {"path": "labels.jsonl", "corpus": "docs"}},
        scorers=["judge"],
        publish_text=True,
    )
    assert not gates(project, update=True).failures
    page.goto(shown(project))
    right = page.locator(".sides > div").last
    expect(right.locator("mark")).to_have_text(["is **free", "staff guide", "for more"])
    expect(right).to_contain_text("The judge:")
    expect(right.locator("details")).to_contain_text("jev-1.13.0")
    assert (
        right.locator("p", has_text="(parking)").evaluate("each => getComputedStyle(each).direction") == "rtl"
    )
    right.get_by_text("Show all").press("Enter")
    assert "\n    if free:\n\treturn" in right.locator(".passage p", has_text="def park").inner_text()
    expect(right.get_by_text("Show less")).to_be_visible()
    files = export(evidence(project))
    judged = list(csv.DictReader(files["queries.csv"].splitlines()))[-1]
    assert (judged["scorer"], 0 < float(judged["none"]) < 1) == ("judge", True)
    assert judged["pick"] == files["faq/bm25/judge.run"].split()[2]
    assert "jev-1.13.0" in json.loads(files["responses.jsonl"])["response"]


@pytest.mark.slow
def test_pipelines_are_shown_with_their_own_passages(project, page):
    project.write("labels.csv", "id,query,expected\nq,Is parking free?,is free\n")
    for name, texts in (("old", ["Owls hoot.", "Parking is free."]), ("new", ["It is free to park."])):
        project.write(
            f"{name}.py", f"def search(query): return [{{'id': n, 'text': t}} for n, t in enumerate({texts})]"
        )
        project.write(f"scorers/{name}.yaml", f"kind: pipeline\ncode: {name}.py:search\n")
    configure(
        project,
        datasets={"faq": {"path": "labels.csv"}},
        first_stages={"none": {"kind": "none"}},
        scorers=["old", "new"],
    )
    assert not gates(project, update=True).failures
    page.goto(shown(project))
    expect(page.locator(".passage p")).to_have_text(["Owls hoot.", "Parking is free.", "It is free to park."])
    expect(page.locator(".relevant mark")).to_have_count(2)
    expect(page.locator("main")).not_to_contain_text("no reranker")
    expect(page.locator("#scorers")).to_contain_text("26 characters a query")
    measured = evidence(project)
    rows = list(csv.DictReader(export(measured)["rankings.csv"].splitlines()))
    assert [(row["scorer"], row["grade"]) for row in rows] == [("old", ""), ("old", "1.0"), ("new", "1.0")]
    shutil.rmtree(os.environ["RANKGATE_CACHE"])
    assert [each.means for each in evidence(project).entries] == [each.means for each in measured.entries]
    page.goto(shown(project))
    expect(page.locator("h1")).to_contain_text("these are the baselines")


@pytest.mark.parametrize(
    ("text", "quote", "marked"),
    [
        ("It costs 23 or 230, and 23.", "23", ["23", "23"]),
        ("\U0001f600 don\u2019t re-\nuse it", "don't reuse", ["don\u2019t re-\nuse"]),
        ("the \ufb01nal STRA\u1e9eE", "final strasse", ["\ufb01nal STRA\u1e9eE"]),
        ("\u505c\u8f66\u514d\u8d39\u7684", "\u514d\u8d39", ["\u514d\u8d39"]),
        ("filler " * 100 + "the answer", "the answer", ["the answer"]),
        ("carefree", "free", []),
    ],
)
def test_a_quote_is_highlighted_wherever_it_matched(text, quote, marked):
    assert highlights.split(text, [quote], 100)[1::2] == marked


def test_a_verdict_on_model_labels_says_so_and_their_maker_does_not_win(project):
    project.dataset(queries=20)
    project.write(
        "labels.csv",
        "id,query,doc_id,grade,judge\n"
        + "".join(f"q{n},explain topic{n},a{n},1,mine.py:score\n" for n in range(20)),
    )
    project.write("mine.py", "def score(query, docs): return list(map(len, docs))")
    project.write("scorers/mine.yaml", "code: mine.py:score\n")
    configure(
        project, datasets={"data": {"path": "labels.csv", "corpus": "data/corpus.jsonl"}}, scorers=["mine"]
    )
    assert not gates(project, update=True).failures
    found = evidence(project)
    assert [(each.withheld, each.delta > 0.5) for each in found.comparisons] == [("own labels", True)]
    assert "inconclusive</b> (on model labels)" in render(found)
