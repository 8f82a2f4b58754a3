"""Tests of the HTML report's failure reasons, call origins and count consistency."""

import json

from mcp_shell.core.model import FailureClass, Trial
from tests.evaluation.report.browser import CHROMIUM
from tests.evaluation.scoring.support import (
    make_call,
    make_result_rows,
    run_score_json,
    write_table,
    write_trace,
)
from tests.support import requires_programs

pytestmark = requires_programs(CHROMIUM)


def get_trial_blocks(browser):
    return dict(zip(browser.get_texts(".about h4"), browser.get_texts(".about pre"), strict=True))


def test_trial_dialog_shows_prompt_expected_and_actual_answer(browser, open_report):
    secret = "ghp_" + "a1B2c3D4e5F6" * 3
    text_fields = {
        "prompt": "May it ship?",
        "last_message": f"Yes. {secret}",
        "answer": "",
        "expected": "no",
    }
    record_fields = {"recorded": ("<b>ship</b>",), "cited": ("a.txt", "b.txt"), "cost_usd": 0.25}
    open_report(
        Trial(
            "t",
            "1",
            False,
            FailureClass.OUTCOME_MISMATCH,
            ("wrong",),
            **text_fields,
            **record_fields,
        )
    )
    assert "$0.25" in browser.get_texts(".figure strong")
    assert browser.get_texts("#grid .reason") == ["wrong"]
    browser.click_element(".cell")
    block_texts = get_trial_blocks(browser)
    assert block_texts.pop("Last message").startswith("Yes. ")
    assert block_texts == {
        "Expected": "no",
        "Answer": " ",
        "Prompt": "May it ship?",
        "Recorded": "<b>ship</b>",
        "Cited": "a.txt\nb.txt",
    }
    assert browser.get_texts("dialog .finding") == ["wrong"]
    assert "$0.25" in browser.get_texts(".about")[0]
    assert secret not in browser.get_texts("body")[0]


def test_calls_are_grouped_by_session_and_link_to_trial(browser, open_report):
    first_session = {"session": "s1", "source": "one.jsonl"}
    second_session = {"session": "s2", "source": "two.jsonl", "task": "t", "trial": "1"}
    calls = [
        make_call(f"echo {n}", **(second_session if n % 2 else first_session)) for n in range(4)
    ]
    open_report(*calls, Trial("t", "1", True))
    assert browser.get_texts("#found summary code") == ["echo 0", "echo 2", "echo 1", "echo 3"]
    assert browser.get_texts(".session b") == ["one.jsonl", "t, trial 1"]
    assert {"t, trial 1", "s2, call 2 of 2", "two.jsonl"} <= set(browser.get_texts("#found dd"))
    browser.click_element(".session a")
    assert browser.get_texts("#found summary code") == ["echo 0", "echo 2"]
    browser.click_element("#chips button")
    browser.click_element("#found .opens")
    assert browser.get_texts("dialog[open] summary code") == ["echo 1", "echo 3"]


def test_a_call_shows_its_tool_and_an_injected_fault(browser, open_report):
    tool = {"tool": "get_build", "arguments": {"id": "7"}}
    open_report(
        make_call("cat $id", "timeout", injected=True, **tool), make_call("sleep 99", "timeout")
    )
    assert browser.get_texts("#found summary code") == ['get_build {"id": "7"}', "sleep 99"]
    assert browser.get_texts("#found .tag") == ["injected", "timeout"]
    assert browser.get_texts(".legend a") == ["1 timeout"]
    browser.click_element(".legend a")
    assert browser.get_texts("#found summary code") == ["sleep 99"]


def test_count_link_lists_matching_number_of_calls(browser, open_report):
    outcomes = ["ok", "suspect", "suspect", "failed", "aborted", "timeout", "refused"]
    open_report(
        *(
            make_call("ls", outcome, rule=None if outcome in ("ok", "timeout") else f"r-{outcome}")
            for outcome in outcomes
        )
    )
    counts = browser.get_texts(".legend a")
    assert {"2 suspect", "4 with a warning"} <= set(counts)
    for index, count in enumerate(counts):
        browser.evaluate_script(f"document.querySelectorAll('.legend a')[{index}].click()")
        assert len(browser.get_texts("#found summary")) == int(count.split()[0]), count
    for index in range(3):
        browser.evaluate_script(f"document.querySelectorAll('.bar a')[{index}].click()")
        assert len(browser.get_texts("#found summary")) == 1
    assert "aborted" in browser.get_texts("th")
    *_, total = row = [int(n) for n in browser.get_texts("tr:has([href='#program=ls']) .n")[-3::-1]]
    assert sum(row) == 2 * total == 14


def test_refused_calls_are_listed_as_failure_cause(browser, open_report):
    open_report(*(make_call("rm a", "refused") for _ in range(5)))
    assert browser.get_texts(".bar b") == ["refused"]
    assert "No call failed" not in browser.get_texts("main")[0]


def test_a_logged_call_keeps_its_suggestion(browser, open_cli_report, tmp_path):
    mcp_shell_reply = "[suspect] exit 0\nwarning a-rule: a message\n  try: ls -A\n--- stdout\na"
    bash_tool_reply = json.dumps({"exit_code": 0, "stdout": "", "stderr": ""})
    log = []
    for tool, command, reply in (
        ("shell", "ls", mcp_shell_reply),
        ("bash", "grep 'cat|dog' a | wc", bash_tool_reply),
    ):
        function = {"name": tool, "arguments": json.dumps({"command": command})}
        log += [
            {"role": "assistant", "tool_calls": [{"id": tool, "function": function}]},
            {"role": "tool", "tool_call_id": tool, "content": reply},
        ]
    (tmp_path / "log.json").write_text(json.dumps(log))
    open_cli_report(tmp_path / "log.json")
    assert browser.get_texts(".finding pre") == ["try: ls -A", "try: grep -E 'cat|dog' a | wc"]
    assert browser.get_texts(".session b")[0].endswith("log.json")


def test_predict_run_is_compared_with_baseline_on_same_metric(
    browser, open_cli_report, run_directories
):
    scores = run_score_json(run_directories[0])["runs"][0]["predictions"]
    open_cli_report(run_directories[0])
    [sentence] = browser.get_texts(".run")
    assert f"would pass {scores['best_constant']['pass_rate']:.1%}".replace(".0%", "%") in sentence
    categories = scores["by_category"]
    listed_categories = [name for name in browser.get_texts("td:first-child") if name in categories]
    listed_scores = [categories[name]["mean_score"] for name in listed_categories]
    assert listed_scores == sorted(listed_scores) != []
    [header] = browser.get_texts("header hgroup")
    assert header.startswith("bash-predictfirst · scripted · 20")


def test_multiple_models_are_reported_separately(browser, open_cli_report, tmp_path):
    rows = make_result_rows({"t": "++"}, model="one") + make_result_rows({"t": "-+"}, model="two")
    open_cli_report(write_table(tmp_path / "t.jsonl", rows))
    assert browser.get_texts("#trials .figure") == []
    assert browser.get_texts("td:first-child")[:2] == ["one", "two"]
    assert browser.get_texts("#grid .group .n") == ["2/2", "1/2"]
    browser.click_element(".cell[data-kind=fail]")
    browser.reload_page()
    assert browser.get_texts("dialog[open] .top .tag") == ["fail"]


def test_header_shows_input_name_and_date(browser, open_cli_report, tmp_path):
    write_trace(tmp_path / "monday", [make_call(model="m", started_ns=1_700_000_000 * 10**9)])
    open_cli_report(tmp_path / "monday")
    assert browser.get_texts("hgroup > *") == ["monday", "m · 2023-11-14 22:13 UTC"]
