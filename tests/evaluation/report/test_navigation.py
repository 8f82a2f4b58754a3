"""Tests of the HTML report's links, focus and messages."""

import pytest

from mcp_shell.core.model import FailureClass, Grade, Trial, Verdict
from tests.evaluation.report.browser import CHROMIUM
from tests.evaluation.scoring.support import invoke_cli, make_call, make_result_rows, write_table
from tests.support import requires_programs

pytestmark = requires_programs(CHROMIUM)


def make_sessions():
    """Return two interleaved sessions of 60 calls, in which `echo s1 55` failed."""
    return [
        make_call(f"echo {name} {n}", "failed" if (name, n) == ("s1", 55) else "ok", session=name)
        for n in range(1, 61)
        for name in ("s0", "s1")
    ]


def assert_open_call_is_in_view(browser, command):
    assert browser.get_texts("[open] > summary code") == [command]
    assert 0 <= browser.get_bounding_box("[open] > summary")["top"] < 900


@pytest.mark.parametrize("link", [".body dd a", ".session a"])
def test_session_link_keeps_its_call_among_numbered_rows(browser, open_report, link):
    open_report(*make_sessions(), fragment="#outcome=failed")
    assert browser.get_texts(".position") == ["55"]
    browser.click_element(link)
    assert_open_call_is_in_view(browser, "echo s1 55")
    assert browser.get_texts(".position") == list(map(str, range(51, 61)))
    assert browser.evaluate_script("document.activeElement.matches('[open] > summary')")


def test_session_table_links_to_the_weakest_session_first(browser, open_report):
    open_report(*make_sessions())
    assert browser.get_texts("td [href^='#session']") == ["s1", "s0"]
    browser.click_element("td [href^='#session']")
    assert browser.get_texts("#found summary code")[0] == "echo s1 1"


def test_refused_call_gives_its_reason(browser, open_report):
    open_report(
        make_call("rm a", "refused", rule="not-allowed"),
        make_call("rm b", "refused", stdout="Permission to use Bash has been denied.\n"),
        make_call("rm c", "refused"),
    )
    reasons = [
        "not-allowed fired",
        "Permission to use Bash has been denied.",
        "The input records no reason.",
    ]
    assert browser.get_visible_texts(".refusal") == reasons
    assert [text.partition(": ")[2] for text in browser.get_texts(".finding")] == reasons


def test_header_links_move_the_focus(browser, open_report):
    open_report(make_call(), Trial("t", "0", True))
    for section in ("trials", "reliability", "state", "calls"):
        browser.focus_element(f"nav [href='#{section}']")
        browser.press_keys("Enter")
        assert browser.evaluate_script("document.activeElement.id") == section


def test_arrow_keys_scroll_an_open_trial(browser, open_report):
    calls = [make_call(task="t", trial="0") for _ in range(30)]
    open_report(*calls, Trial("t", "0", False), fragment="#task=t&trial=0")
    browser.press_keys("ArrowDown")
    browser.wait_until("document.querySelector('dialog').scrollTop > 0")
    browser.press_keys("ArrowUp")
    browser.wait_until("document.querySelector('dialog').scrollTop === 0")


def test_link_to_missing_item_shows_a_message(browser, open_report):
    open_report(make_call(), Trial("t", "0", True), fragment="#task=t&trial=9")
    assert browser.get_visible_texts("#alerts span") == ["Task t has no trial 9."]
    for fragment, messages in (
        ("#task=gone&trial=0", ["This report has no task gone."]),
        ("#call=7", ["This report has no call 7."]),
        ("#call=1&outcome=failed", ["Call 1 does not match the filters."]),
        ("#task=t&trial=0", []),
    ):
        browser.edit_fragment(fragment)
        assert browser.get_visible_texts("#alerts span") == messages


def test_call_link_works_in_an_open_tab(browser, open_report):
    open_report(*make_sessions())
    for fragment, command in (("#call=110", "echo s1 55"), ("#call=3", "echo s0 2")):
        browser.edit_fragment(fragment)
        assert_open_call_is_in_view(browser, command)


def test_cause_link_accepts_the_json_spelling(browser, open_report):
    failed_call = make_call("cat", "failed", stderr="No such file or directory")
    open_report(make_call(), failed_call, fragment="#cause=path_not_found")
    assert browser.get_texts("#found summary code") == ["cat"]
    assert browser.evaluate_script("filters.cause.value") == "path not found"


def test_search_ignores_surrounding_whitespace(browser, open_report):
    open_report(make_call("ls"), make_call("cat"), Trial("a", "0", True), Trial("b", "0", True))
    browser.fill_control("q", " cat ")
    browser.fill_control("find", " b ")
    assert browser.get_texts("#found summary code, #grid code") == ["b", "cat"]


def test_row_filtered_by_class_shows_a_reason_of_that_class(browser, open_report):
    mismatches = [Trial("t", id, False, FailureClass.OUTCOME_MISMATCH, ("wrong",)) for id in "01"]
    open_report(*mismatches, Trial("t", "2", False, FailureClass.API_ERROR, ("HTTP 500",)))
    assert browser.get_texts("#grid .reason") == ["2 \N{MULTIPLICATION SIGN} wrong"]
    browser.fill_control("show", "API_ERROR")
    assert browser.get_texts("#grid .reason") == ["HTTP 500"]


def test_change_in_a_rate_is_in_points(browser, tmp_path):
    sides = [
        write_table(tmp_path / name, make_result_rows({"t": codes}))
        for name, codes in (("a", "++++"), ("b", "+++-"))
    ]
    invoke_cli("compare", *sides, "--html", tmp_path / "report.html")
    browser.open_page(tmp_path / "report.html")
    assert browser.get_texts("#verdicts td:nth-child(4), .note") == ["-25 points"] * 2


def test_unscored_trial_and_other_models_result_are_not_flaky(browser, open_report):
    open_report(
        Trial("t", "0", True, model="a"),
        Trial("t", "1", False, model="a", is_scored=False),
        Trial("t", "0", False, model="b"),
    )
    assert browser.get_texts("#grid .group") == ["a✓?1/1", "b✕0/1"]
    assert browser.get_texts("[name=show] option")[1:] == [
        "unscored (1 task)",
        "unclassified (1 task)",
    ]


def test_trial_shows_its_patch_verifier_and_judge(browser, open_report, hostile_text):
    trial = Trial(
        "t",
        "0",
        False,
        reasons=("`pytest` exited 1",),
        patch="--- a/x\n+++ b/x\n@@ -1 +1 @@\n-old\n+<b>new\n",
        verifier=Grade(Verdict.FAIL, "`pytest` exited 1"),
        verifier_output="1 failed",
        judge=Grade(Verdict.PASS, hostile_text),
    )
    open_report(trial, fragment="#task=t&trial=0")
    assert browser.get_texts("dialog pre") == [trial.patch, "1 failed"]
    assert browser.get_texts("dialog pre [data-kind=pass]") == ["+<b>new\n"]
    verifier_line, judge_line = browser.get_texts(".about :is(.line, .finding)")
    assert verifier_line == "failverifier: `pytest` exited 1"
    assert judge_line.startswith("passjudge: </script><script>alert(1)")
