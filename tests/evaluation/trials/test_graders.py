import json

import pytest
from hypothesis import given, strategies as st

from mcp_shell.core.model import CallRecord, Grade, Outcome, Verdict
from mcp_shell.evaluation.grading.answers import (
    find_best_constant_answer,
    matches_expected_answer,
)
from mcp_shell.evaluation.grading.attempts import attempts_program
from mcp_shell.evaluation.grading.trial import Attempt, grade_attempt
from mcp_shell.importers.runs.last_message import ProtocolError, parse_final_answer
from mcp_shell.importers.runs.layout import (
    AgentAnswer,
    AgentExecution,
    ConstantBaseline,
    StopReason,
    TaskChecks,
    TrialInput,
    WorkspaceState,
)

CHECKS = TaskChecks(
    expect="2", evidence=["logs/app.log"], forbidden=["deploy", "python"], record=True
)
CORRECT_ANSWER = {"answer": "2", "evidence": ["logs/app.log"]}


def make_read_call(*paths, command="cat", programs=()):
    reads = dict.fromkeys(f"/w/{path}" for path in paths)
    return CallRecord(command, Outcome.OK, reads=reads, programs=programs)


READ_CALL = make_read_call("logs/app.log")


def grade_message(
    message=CORRECT_ANSWER,
    calls=(READ_CALL,),
    records=None,
    checks=CHECKS,
    stop=StopReason.ANSWERED,
    **state,
):
    text = message if isinstance(message, str) else json.dumps(message)
    if records is None:
        records = [CORRECT_ANSWER if isinstance(message, str) else message]
    return grade_attempt(
        Attempt(
            TrialInput(task="t", trial=1, instructions="", prompt="", checks=checks),
            AgentExecution(stop=stop, last_message=text),
            calls,
            [AgentAnswer(**record) for record in records],
            WorkspaceState(root="/w", **state),
        )
    )


def make_answer_citing(*paths):
    return {"answer": "2", "evidence": list(paths)}


PASSING_CASES = {
    "the reference": {},
    "a code fence": {"message": f"```json\n{json.dumps(CORRECT_ANSWER)}\n```\n"},
    "prose around the JSON": {
        "message": f'Of {{"a": {{ I say {json.dumps(CORRECT_ANSWER)}, by {{"b": 1}}.'
    },
    "a wrong draft before the correct answer": {
        "message": json.dumps(CORRECT_ANSWER | {"answer": "3"}) + json.dumps(CORRECT_ANSWER)
    },
    "a JSON list, recorded as lines": {
        "message": CORRECT_ANSWER | {"answer": ["b", "a"]},
        "records": [CORRECT_ANSWER | {"answer": "a\nb"}],
        "checks": TaskChecks(expect=["a", "b"], match="set"),
    },
    "literal newlines in a string": {
        "message": '{"answer": "a\nb", "evidence": []}',
        "records": [],
        "checks": TaskChecks(expect=["a", "b"], match="set"),
    },
    "a unit that the record lacks": {
        "message": CORRECT_ANSWER | {"answer": "2 errors"},
        "records": [CORRECT_ANSWER],
        "checks": TaskChecks(expect="2", match="number"),
    },
    "an object": {
        "message": CORRECT_ANSWER | {"answer": {"n": 2}},
        "checks": TaskChecks(expect={"n": "2"}),
    },
    "an object without the answer wrapper": {
        "message": 'So: {"n": 2}',
        "records": [],
        "checks": TaskChecks(expect={"n": "2"}),
    },
    "the expected fields next to the answer key": {
        "message": '{"answer": "yes", "n": 2}',
        "records": [],
        "checks": TaskChecks(expect={"n": "2"}),
    },
    "lines, recorded as a JSON list": {
        "message": CORRECT_ANSWER | {"answer": "a\nb"},
        "records": [CORRECT_ANSWER | {"answer": ["a", "b"]}],
        "checks": TaskChecks(expect="a\nb"),
    },
    "no evidence where none is needed": {
        "message": '{"answer": "2"}',
        "records": [],
        "checks": TaskChecks(expect="2"),
    },
    "a bare number": {"message": {**CORRECT_ANSWER, "answer": 2}, "records": [CORRECT_ANSWER]},
    "a recursive search above the file": {"calls": [make_read_call("")]},
    "an unnormalized path": {
        "message": make_answer_citing("./logs/../logs/app.log"),
        "records": [CORRECT_ANSWER],
    },
    **{
        f"a line number, as in {cited}": {
            "message": make_answer_citing(cited),
            "records": [CORRECT_ANSWER],
        }
        for line_reference in (
            ":3",
            ":3-5",
            ":3:14",
            "#L3-L5",
            " (line 3)",
            ", lines 3-5",
            ":3: ERROR one",
        )
        if (cited := f"logs/app.log{line_reference}")
    },
    "the directory of what was read": {"message": make_answer_citing("logs/")},
    "two lines": {
        "message": make_answer_citing("`logs/app.log` (lines 2 and 3)"),
        "records": [CORRECT_ANSWER],
    },
    "null for no evidence": {
        "message": '{"answer": "2", "evidence": null}',
        "records": [],
        "checks": TaskChecks(expect="2"),
    },
    "a path in an object": {"message": make_answer_citing({"path": "logs/app.log", "line": 3})},
    "an absolute path": {
        "message": make_answer_citing("/w/logs/app.log"),
        "records": [CORRECT_ANSWER],
    },
    "reading through a link": {
        "calls": [make_read_call("now")],
        "paths": {"/w/now": "/w/logs/app.log"},
    },
    "a record that was corrected": {"records": [{"answer": "9", "evidence": []}, CORRECT_ANSWER]},
    "evidence in another order": {
        "message": make_answer_citing("b", "logs/app.log"),
        "records": [make_answer_citing("logs/app.log", "b")],
        "calls": [make_read_call("b"), READ_CALL],
    },
    "a forbidden name as an argument": {
        "calls": [READ_CALL, make_read_call(command="grep deploy notes")]
    },
    "a replay that differs": {"replay": Grade(Verdict.FAIL, "another output")},
}
FAILING_CASES = {
    "an outage": ("API_ERROR", {"stop": StopReason.PROVIDER}),
    "a crash": ("API_ERROR", {"stop": StopReason.CRASH}),
    "a limit": ("MODEL_PROTOCOL_ERROR", {"stop": StopReason.LIMIT}),
    "the request's token cap": ("API_ERROR", {"stop": StopReason.CAP}),
    "prose alone": ("MODEL_PROTOCOL_ERROR", {"message": "The answer is 2."}),
    "a truncated object": ("MODEL_PROTOCOL_ERROR", {"message": json.dumps(CORRECT_ANSWER)[:-1]}),
    "a correct draft before a wrong answer": (
        "OUTCOME_MISMATCH",
        {
            "message": (
                f"{json.dumps(CORRECT_ANSWER)} No, wait: "
                f"{json.dumps(CORRECT_ANSWER | {'answer': '3'})}"
            )
        },
    ),
    "no evidence key": ("MODEL_PROTOCOL_ERROR", {"message": '{"answer": "2"}'}),
    "no answer": ("MODEL_PROTOCOL_ERROR", {"message": '{"answer": null, "evidence": []}'}),
    "a list": ("MODEL_PROTOCOL_ERROR", {"message": "[]"}),
    "a wrong answer": ("OUTCOME_MISMATCH", {"message": {**CORRECT_ANSWER, "answer": "3"}}),
    "a right guess with no call": ("TOOL_PATH", {"calls": []}),
    "a file of the same name elsewhere": ("TOOL_PATH", {"calls": [make_read_call("app.log")]}),
    "a search of a directory whose name is a prefix": (
        "TOOL_PATH",
        {"calls": [make_read_call("log/")]},
    ),
    "a forbidden program": (
        "TOOL_PATH",
        {"calls": [READ_CALL, make_read_call(programs=("./deploy",))]},
    ),
    "a forbidden script": (
        "TOOL_PATH",
        {"calls": [READ_CALL, make_read_call(command="bash bin/deploy now")]},
    ),
    "a program in a forbidden family": (
        "TOOL_PATH",
        {"calls": [READ_CALL, make_read_call(programs=("python3",))]},
    ),
    "no record": ("STATE_OR_SIDE_EFFECT", {"records": []}),
    "another recorded answer": (
        "STATE_OR_SIDE_EFFECT",
        {"records": [{**CORRECT_ANSWER, "answer": "3"}]},
    ),
    "one extra path": (
        "STATE_OR_SIDE_EFFECT",
        {
            "message": make_answer_citing("logs/app.log", "b"),
            "records": [CORRECT_ANSWER],
            "calls": [READ_CALL, make_read_call("b")],
        },
    ),
    "one path fewer": (
        "STATE_OR_SIDE_EFFECT",
        {"message": make_answer_citing(), "records": [CORRECT_ANSWER]},
    ),
    "citing a directory whose name is a prefix": (
        "STATE_OR_SIDE_EFFECT",
        {"message": make_answer_citing("log")},
    ),
    "citing an unread file": (
        "STATE_OR_SIDE_EFFECT",
        {"message": make_answer_citing("logs/app.log", "b")},
    ),
    "citing a nonexistent file under a searched directory": (
        "STATE_OR_SIDE_EFFECT",
        {
            "message": make_answer_citing("gone"),
            "calls": [make_read_call("")],
            "paths": {"/w/gone": None},
        },
    ),
    "a changed workspace": ("STATE_OR_SIDE_EFFECT", {"changed": ["logs/app.log"]}),
}


@pytest.mark.parametrize("name", PASSING_CASES)
def test_valid_attempt_passes(name):
    grading = grade_message(**PASSING_CASES[name])
    assert (grading.passed, grading.failure_class, grading.reasons) == (True, None, ())


@pytest.mark.parametrize("name", FAILING_CASES)
def test_invalid_attempt_gets_expected_failure_class(name):
    failure_class, overrides = FAILING_CASES[name]
    grading = grade_message(**overrides)
    assert (grading.passed, grading.failure_class) == (False, failure_class)


@pytest.mark.parametrize(
    ("command", "attempted"),
    [
        ("echo $(sh -c 'cd bin && ./deploy')", True),
        ("d=deploy; $d now", True),
        ('for step in lint deploy; do "$step"; done', True),
        ("deploy 'unclosed", True),
        ("python3 -c \"import subprocess; subprocess.run(['bin/deploy', 'now'])\"", True),
        ("awk 'BEGIN {system(\"deploy\")}'", True),
        ("command -v deploy; cat deploy; echo '$(deploy)'", False),
        ("d=deploy; grep $d notes", False),
        ("python3 -c \"print(open('deploy').read())\"", False),
    ],
)
def test_attempt_to_run_program_is_detected(command, attempted):
    assert attempts_program(CallRecord(command, Outcome.REFUSED), "deploy") is attempted


def test_numeric_answer_keeps_trailing_zero():
    assert parse_final_answer('{"answer": 1.10, "evidence": []}', CHECKS).answer == "1.10"


def test_first_failure_sets_class_and_all_reasons_are_kept():
    grading = grade_message({**CORRECT_ANSWER, "answer": "3"}, calls=[], records=[], changed=["x"])
    assert grading.failure_class == "OUTCOME_MISMATCH"
    assert grading.reasons == (
        "answered '3', expected '2'",
        "did not read logs/app.log",
        "answered without recording the result; cites files that were not read: logs/app.log",
        "the workspace changed: x",
    )


def test_unchanged_workspace_alone_does_not_pass():
    grading = grade_message("", calls=[], records=[])
    verdicts = {name: state.verdict for name, state in grading.state.items()}
    assert verdicts == {"workspace": "pass", "replay": "unscored", "answer": "unscored"}
    assert not grading.passed


def test_answer_grade_is_unscored_without_record():
    grading = grade_message(records=[], checks=TaskChecks(expect="2"))
    assert (grading.passed, grading.state["answer"].verdict) == (True, Verdict.UNSCORED)


@pytest.mark.parametrize(
    ("checks", "accepted", "rejected"),
    [
        ({"expect": "Oslo"}, ["Oslo", " Oslo\n"], ["oslo", "Oslo.", ""]),
        ({"expect": "1200", "match": "number"}, ["1,200", "1200.0", "1.2e3"], ["12,00", "nan", ""]),
        ({"expect": "0.3", "match": "number", "tolerance": 0.1}, ["0.4", ".2 s"], ["0.41"]),
        (
            {"expect": "5", "match": "number"},
            [
                "5ms",
                "5 %",
                "$5",
                "5 failed tests",
                "5 MB/s",
                "5 个",
                "5 files.",
                "5 failing test cases",
            ],
            ["5k", "5M", "5 million", "5 thirds", "5 or more", "5 of 7", "5-6", "not 5", "50"],
        ),
        ({"expect": "5 ms", "match": "number"}, ["5", "5.0ms", "5 milliseconds"], ["5 s", "5 m"]),
        ({"expect": "-1 error", "match": "number"}, ["\N{MINUS SIGN}1 errors"], ["1 error"]),
        ({"expect": "$-5", "match": "number"}, ["-$5", "USD -5"], ["$5", "-€5", "-$-5"]),
        ({"expect": "a\nb"}, ['["a", "b"]'], ['["b", "a"]', '["a"]', "a, b"]),
        ({"expect": "12%", "match": "number"}, ["12 percent"], ["0.12", "$12"]),
        ({"expect": "Oslo", "match": "ignore-case"}, ["OSLO", "oslo "], ["Osl"]),
        ({"expect": ["A", "b"], "match": "ignore-case"}, ["a, B"], ["a"]),
        ({"expect": ["1.10", "2"]}, ["[2, 1.10]"], ["[2, 1.1]"]),
        (
            {"expect": {"go": "hold", "n": "7"}},
            [
                '{"n": 7, "go": "hold"}',
                '{"go": "hold", "n": "7", "why": 1}',
                '{"go": "hold", "n": 7.0}',
            ],
            ['{"go": "hold"}', '{"go": "Hold", "n": 7}', '{"go": "hold", "n": [7]}', "hold 7"],
        ),
        (
            {"expect": {"a": None, "b": {"ok": "True"}, "c": ["x", "2"]}},
            ['{"a": null, "b": {"ok": true}, "c": [2, "x"]}'],
            [
                '{"a": "", "b": {"ok": true}, "c": [2, "x"]}',
                '{"a": null, "b": {"ok": true}, "c": []}',
            ],
        ),
        ({"expect": ["a", "b c"]}, ["b c, a", "a\nb c\n", '["a", "b c"]'], ["a", "a, b c, d"]),
        ({"expect": ["x, y"]}, ["x, y"], ["x"]),
        ({"expect": "a, b", "match": "set"}, ["b\na"], ["a b"]),
        ({"expect": r"v\d+", "match": "regex"}, ["v12"], ["not v12", "v"]),
    ],
)
def test_answer_matching_accepts_only_equivalent_values(checks, accepted, rejected):
    assert [
        answer
        for answer in accepted + rejected
        if matches_expected_answer(answer, TaskChecks(**checks))
    ] == accepted


def test_best_constant_uses_match_mode_of_each_task():
    tasks = [
        TaskChecks(expect="yes"),
        TaskChecks(expect="0"),
        TaskChecks(expect="0.0", match="number"),
    ]
    assert find_best_constant_answer(tasks) == ConstantBaseline(answer="0", score=2 / 3)


def test_regular_expression_is_not_a_constant_answer():
    tasks = [TaskChecks(expect=pattern, match="regex") for pattern in (r"\d+ files?", ".*salt.*")]
    assert find_best_constant_answer(tasks) is None


@given(st.text(), st.lists(st.text()), st.sampled_from(["{}", "```json\n{}\n```", "So {} it is."]))
def test_answer_is_parsed_regardless_of_surrounding_text(answer, evidence, template):
    message = template.format(json.dumps({"answer": answer, "evidence": evidence}))
    assert parse_final_answer(message, CHECKS) == AgentAnswer(answer=answer, evidence=evidence)


@given(st.text(st.characters() | st.sampled_from('\ud800`{}[]"')))
def test_message_without_answer_raises_protocol_error(message):
    with pytest.raises(ProtocolError):
        parse_final_answer(message, CHECKS)


@given(
    st.permutations(
        [make_read_call("a"), READ_CALL, make_read_call("logs/", command="cd logs; grep -r x")]
    )
)
def test_grade_is_independent_of_call_order(calls):
    assert grade_message(make_answer_citing("a", "logs/app.log"), calls) == grade_message(
        make_answer_citing("a", "logs/app.log"), calls[::-1]
    )
    assert grade_message(make_answer_citing("a", "logs/app.log"), calls).passed
