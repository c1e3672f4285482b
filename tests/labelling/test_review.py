"""`rankgate review`: people's answers, in a browser and in a spreadsheet, and what `decide` makes of them."""

import csv
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from pathlib import Path

import httpx
import pytest
from openpyxl import load_workbook
from playwright.sync_api import expect, sync_playwright

from rankgate import RankgateError
from rankgate.labelling.review_queue import queue_for
from rankgate.labelling.review_sheet import read_sheet, write_sheet
from rankgate.stats.verdict import Verdict

from engine import run_gates
from logged import Log, as_people_see


def queue(log, challenger=None):
    return queue_for(log.suite(), challenger, None, None)


def answer(log, number):
    asking = queue(log)
    asking.take({pair.id: as_people_see(pair.text) for pair in islice(asking.waiting(), number)})


def test_an_audit_that_contradicts_the_model_blocks_an_adopt(project):
    log = Log(project, 60)
    log.system("new", "dcba")
    log.label("new", likes="d")
    decision, text = log.decide("new")
    assert decision.verdict is Verdict.ADOPT
    assert "is cheaper here" in text
    answer(log, 30)
    decision, text = log.decide("new")
    corrected = decision.labelling.corrected
    assert (decision.verdict, corrected.answers) == (Verdict.INCONCLUSIVE, 30)
    assert corrected.model_delta == pytest.approx(3 * (1 - 0.43068), abs=1e-4)  # As before any answer.
    assert decision.labelling.agreement.kappa < 0
    assert "people's answers contradict them" in text
    assert "DCG@10 is +1.708 under the model's grades" in text


def test_a_profile_can_require_the_corrected_verdict(project):
    log = Log(project, 100)
    log.system("new", "abcd")
    log.settings["profiles"]["default"]["guardrails"] = {"require_audit": True}
    log.save()
    log.label("new")
    assert log.decide("new")[0].quality.withheld == "not audited"
    answer(log, 100)
    decision, text = log.decide("new")
    assert (decision.verdict, decision.labelling.agreement.kappa) == (Verdict.ADOPT, 1)
    assert decision.labelling.corrected.safe_low < 1.5 < decision.labelling.corrected.safe_high
    assert "the corrected verdict is adopt" in text


def test_a_person_overriding_a_model_weakens_nothing(project):
    log = Log(project)
    log.label(likes="b")
    run_gates(log.root, update=True).passed()
    project.commit()
    answer(log, 24)
    run_gates(log.root).passed()
    run_gates(log.root, update=True).passed()


def test_with_no_judge_people_label_whole_queries_and_the_worst_case_first(project):
    log = Log(project)
    log.system("new", "bcad", q3="dacb", q1="bcda")
    assert [pair.query.id for pair in islice(queue(log, "new").waiting(), 8)] == 4 * ["q3"] + 4 * ["q1"]


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_a_sheet_goes_out_and_comes_back(project, name):
    log, path = Log(project), Path(name)
    log.texts = {doc: f"=1+1 é\x07 {text}" for doc, text in log.texts.items()}
    log.save()
    log.label()
    write_sheet(path, list(islice(queue(log).waiting(), 4)))
    with pytest.raises(RankgateError, match="may hold someone's answers"):
        write_sheet(path, [])

    sent = list(csv.reader(path.read_text("utf-8-sig").splitlines())) if path.suffix == ".csv" else []

    def fill(*grades):
        if path.suffix == ".csv":  # Saved again by a German Excel.
            with path.open("w", encoding="utf-8-sig") as file:
                filled = ([*row[:3], grade] for row, grade in zip(sent[2:], grades, strict=True))
                csv.writer(file, delimiter=";").writerows([*sent[:2], *filled])
            return [row[2] for row in sent[2:]]
        workbook = load_workbook(path)
        for line, grade in enumerate(grades, 3):
            workbook.active.cell(line, 4).value = grade
        workbook.save(path)
        return [cell.value for cell in workbook.active["C"][2:]]

    assert all(text.startswith(" =1+1 é") for text in fill(1, None, 7, 2))
    with pytest.raises(RankgateError, match=r":5: the grade is not 0, 1, 2 or 3"):
        read_sheet(path, queue(log))
    assert all("judge" in row for row in log.rows())
    for grades in ((1, None, 3, 2), (0, None, 3, 2)):
        fill(*grades)
        assert read_sheet(path, queue(log)) == (3, 1, 0)
    assert [row["grade"] for row in log.rows() if "judge" not in row] == [0, 3, 2]


@pytest.mark.slow
def test_in_a_browser_answers_outlive_a_kill_and_other_sites_get_nothing(project):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no chromium on PATH")
    log = Log(project)
    log.texts = {doc: f"{text} <img src=x onerror=alert(1)>" for doc, text in log.texts.items()}
    log.save()
    log.label()
    first, second, third = islice(queue(log).waiting(), 3)
    project.write("site/index.html", "<p>Another site")
    site = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory="site"))
    threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
    command = [Path(sys.executable).with_name("rankgate"), "review"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process,
        sync_playwright() as playwright,
    ):
        try:
            url = next(line.strip() for line in process.stdout if line.startswith("http://127.0.0.1:"))
            page = playwright.chromium.launch(
                executable_path=chromium, args=["--disable-background-networking"]
            ).new_page()
            page.goto(f"http://127.0.0.1:{site.server_port}/")
            outcomes = page.evaluate(
                """async ([url, body]) => Promise.all([
                    fetch(url),
                    fetch(url + "answer", {method: "POST", body, headers: {"Content-Type": "application/json"}}),
                    fetch(url + "answer", {method: "POST", body, mode: "no-cors"}),
                ].map((call) => call.then((reply) => reply.text(), () => "")))""",
                [url, f'{{"pair": "{first.id}", "grade": 1}}'],
            )
            assert outcomes == ["", "", ""]
            assert (
                httpx.post(
                    f"{url}next", json={}, headers={"Host": "other.invalid"}, trust_env=False
                ).status_code
                == 403
            )
            assert httpx.get(url.rsplit("/", 2)[0], trust_env=False).status_code == 403
            assert (
                httpx.post(f"{url}answer", json={"pair": first.id, "grade": 4}, trust_env=False).status_code
                == 400
            )
            assert httpx.post(f"{url}next", json={}, trust_env=False).json().keys() == {
                *("answered", "left", "can_undo", "pair", "query", "passage")
            }

            page.goto(url)
            for key, shown in (("2", first), ("u", second), ("3", first), ("s", second), ("0", third)):
                expect(page.locator("#passage")).to_have_text(shown.text)
                page.keyboard.press(key)
            expect(page.locator("#progress")).to_contain_text("2 answered, 21 left")
            process.kill()
            process.wait()
            page.keyboard.press("1")
            expect(page.locator("#problem")).to_contain_text("not saved")
        finally:
            process.kill()
            site.shutdown()
            site.server_close()
    answers = [(row["expected"], row["grade"]) for row in log.rows() if "judge" not in row]
    assert answers == [([first.text], 3), ([third.text], 0)]
    assert next(queue(log).waiting()).id == second.id
