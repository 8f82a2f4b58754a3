"""A sample log in each format, with its expected model and calls (command, status and output)."""

import json


def make_claude_call(call_id, command, tool="Bash"):
    block = {"type": "tool_use", "id": call_id, "name": tool, "input": {"command": command}}
    return {"type": "assistant", "sessionId": "s", "message": {"model": "m", "content": [block]}}


def make_claude_result(call_id, text, is_error=False, **details):
    block = {"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": is_error}
    return {"type": "user", "message": {"content": [block]}, "toolUseResult": details}


def make_claude_progress(record):
    return {"type": "progress", "data": {"type": "agent_progress", "message": record}}


def make_codex_record(kind, **payload):
    return {"timestamp": "2026-03-14T16:24:52.480Z", "type": kind, "payload": payload}


def make_codex_call(call_id, name, arguments, output):
    call = {"name": name, "arguments": json.dumps(arguments)}
    return [
        make_codex_record("response_item", type="function_call", call_id=call_id, **call),
        make_codex_record(
            "response_item", type="function_call_output", call_id=call_id, output=output
        ),
    ]


def make_kimi_record(kind, **payload):
    return {"timestamp": 1773723366.1, "message": {"type": kind, "payload": payload}}


def make_kimi_result(call_id, is_error, message, output=""):
    value = {"is_error": is_error, "message": message, "output": output}
    return make_kimi_record("ToolResult", tool_call_id=call_id, return_value=value)


def make_kimi_call(call_id, arguments, **result):
    events = (
        {"type": "tool.call", "toolCallId": call_id, "name": "Bash", "args": arguments},
        {"type": "tool.result", "toolCallId": call_id, "result": result},
    )
    return [{"type": "context.append_loop_event", "event": event} for event in events]


def make_chat_call(call_id, name, command, reply, **extra_fields):
    function = {"name": name, "arguments": json.dumps({"command": command})}
    return [
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": call_id, "function": function}],
        },
        {"role": "tool", "tool_call_id": call_id, "content": reply, **extra_fields},
    ]


def make_chat_turn(assistant_text, user_text):
    return [
        {"role": "assistant", "content": assistant_text},
        {"role": "user", "content": user_text},
    ]


def make_atif_step(name, arguments, content):
    return {
        "tool_calls": [{"tool_call_id": "c", "function_name": name, "arguments": arguments}],
        "observation": {"results": [{"content": content}]},
    }


def make_shell_function(arguments):
    return {"name": "Shell", "arguments": arguments}


def make_codex_script(call_id, code, *output_texts):
    blocks = [{"type": "input_text", "text": text} for text in ("Done\nOutput:\n", *output_texts)]
    return [
        make_codex_record(
            "response_item", type="custom_tool_call", name="exec", call_id=call_id, input=code
        ),
        make_codex_record(
            "response_item", type="custom_tool_call_output", call_id=call_id, output=blocks
        ),
    ]


def make_execution_item(item_id, command, exit_code, output="", **extra_fields):
    return {
        "id": item_id,
        "command": command,
        "exit_code": exit_code,
        "aggregated_output": output,
        **extra_fields,
    }


def make_codex_exec_event(stage, *item, **extra_fields):
    return {
        "type": f"item.{stage}",
        "item": make_execution_item(*item, type="command_execution", **extra_fields),
    }


def make_deepseek_call(call_id, command, text, is_error=False):
    block = {"type": "tool-result", "toolCallId": call_id, "content": text, "isError": is_error}
    arguments = json.dumps({"command": command})
    return [
        {"type": "tool/call", "data": {"callId": call_id, "name": "bash", "arguments": arguments}},
        {"type": "tool/result", "data": {"message": {"content": [block]}}},
    ]


def make_gemini_message(command, output=None, status="success"):
    result = output and [{"functionResponse": {"response": {"output": output}}}]
    call = {"id": command, "name": "run_shell_command", "args": {"command": command}}
    calls = [call | {"result": result, "status": status}]
    return {"type": "gemini", "model": "m", "toolCalls": calls}


def make_opencode_part(command, status="completed", **state):
    state |= {"status": status, "input": {"command": command}}
    return {"type": "tool", "tool": "bash", "callID": "c", "state": state}


def make_openhands_events(event_id, command, exit_code, output, **extra_fields):
    extras = {"metadata": {"exit_code": exit_code}}
    return [
        {
            "id": event_id,
            "source": "agent",
            "action": "run",
            "args": {"command": command, **extra_fields},
        },
        {
            "source": "agent",
            "cause": event_id,
            "observation": "run",
            "content": output,
            "extras": extras,
        },
    ]


def make_mini_swe_trajectory(messages):
    info = {"config": {"model": {"model_name": "m"}}}
    return {"info": info, "messages": messages, "trajectory_format": "mini-swe-agent-1"}


RUNNING_HEADER = "Chunk ID: 1\nWall time: 1 seconds\nProcess running with session ID 7\nOutput:\n"
EXITED_HEADER = "Chunk ID: 2\nWall time: 1 seconds\nProcess exited with code {}\nOutput:\n"


def make_pi_call(call_id, command, reply, is_error):
    block = {"type": "toolCall", "id": call_id, "name": "bash", "arguments": {"command": command}}
    content = [{"type": "text", "text": reply}]
    result = {"role": "toolResult", "toolCallId": call_id, "content": content, "isError": is_error}
    return [
        {"type": "message", "message": {"role": "assistant", "model": "m", "content": [block]}},
        {"type": "message", "message": result},
    ]


def make_copilot_call(call_id, command, reply):
    call = {"toolCallId": call_id, "arguments": {"command": command}}
    return [
        {"type": "assistant.message", "data": {"toolRequests": [call | {"name": "bash"}]}},
        {"type": "tool.execution_start", "data": call | {"toolName": "bash"}},
        {
            "type": "tool.execution_complete",
            "data": {"toolCallId": call_id, "result": {"content": reply}},
        },
    ]


CLINE_CALL = {
    "type": "tool_use",
    "id": "a",
    "name": "run_commands",
    "input": {"commands": ["ls", "cat x"]},
}
CLINE_RESULTS = [
    {"query": "ls", "result": "a", "success": True},
    {
        "query": "cat x",
        "result": "[Command exited with code 1]\nb\n[stderr]\nno x",
        "success": False,
    },
]
LOGS = {
    "pi": (
        [
            {"type": "session", "id": "s", "cwd": "/app", "timestamp": "2026-10-01T09:00:00Z"},
            *make_pi_call("a", "ls", "Command exited with code 3", False),
            *make_pi_call("b", "cat x", "no x\n\nCommand exited with code 1", True),
            *make_pi_call("c", "yes", "Command timed out after 5 seconds", True),
        ],
        "m",
        [
            ("ls", 0, "Command exited with code 3"),
            ("cat x", 1, "no x"),
            ("yes", "timeout", "Command timed out after 5 seconds"),
        ],
    ),
    "Copilot CLI": (
        [
            {"type": "session.start", "data": {"sessionId": "s", "selectedModel": "m"}},
            *make_copilot_call("a", "ls", "a\n<exited with exit code 0>"),
            *make_copilot_call("b", "cat x", "no x\n<shellId: 1 completed with exit code 1>"),
            *make_copilot_call("c", "top", "<command is still running>"),
        ],
        "m",
        [("ls", 0, "a\n"), ("cat x", 1, "no x\n"), ("top", None, "<command is still running>")],
    ),
    "Cursor": (
        [
            {
                "role": "assistant",
                "message": {
                    "content": [
                        {"type": "tool_use", "name": "Shell", "input": {"command": command}}
                    ]
                },
            }
            for command in ("ls", "pwd")
        ],
        None,
        [("ls", None, ""), ("pwd", None, "")],
    ),
    "Cline": (
        {
            "sessionId": "s",
            "updated_at": "2026-10-01T09:00:00Z",
            "messages": [
                {"role": "assistant", "modelInfo": {"id": "m"}, "content": [CLINE_CALL]},
                {
                    "role": "user",
                    "content": [
                        {"type": "tool_result", "tool_use_id": "a", "content": CLINE_RESULTS}
                    ],
                },
            ],
        },
        "m",
        [("ls", 0, "a"), ("cat x", 1, "b")],
    ),
    "SWE-agent": (
        {
            "trajectory": [
                {"action": "open a.py 3", "observation": "3:"},
                {"action": "ls -F\n", "observation": "a.py"},
            ],
            "history": [],
            "info": {},
            "replay_config": json.dumps({"agent": {"model": {"name": "m"}}}),
        },
        "m",
        [("ls -F", None, "a.py")],
    ),
    "Claude Code": (
        [
            {"type": "summary", "summary": "Not yet a message"},
            {"type": "user", "message": {"content": "Look around"}},
            make_claude_call("a", "cat log"),
            make_claude_call("b", "cat x"),
            make_claude_result("b", [{"type": "text", "text": "Exit code 1\nno x"}], is_error=True),
            make_claude_result("a", "Exit code 3\nerr", stdout="Exit code 3", stderr="err"),
            make_claude_call("edit", "create", tool="str_replace_editor"),
            *[
                make_claude_progress(make_claude_call("c", "pwd")),
                make_claude_progress(make_claude_result("c", "/")),
            ]
            * 2,
            {"type": "progress", "data": {"type": "hook_progress", "message": "text"}},
            make_claude_call("d", "rm x"),
            make_claude_result("d", "The user doesn't want to proceed.", is_error=True),
            make_claude_call("e", "sleep 999"),
            make_claude_result("e", "Exit code 143\nCommand timed out after 2m", is_error=True),
            make_claude_call("f", "npm start"),
            make_claude_result("f", "", backgroundTaskId="1"),
            make_claude_call("g", "grep x y"),
            make_claude_result("g", "", returnCodeInterpretation="No matches found"),
            make_claude_call("h", "odd"),
            make_claude_result("h", "Something broke", is_error=True),
            make_claude_call("i", "last"),
        ],
        "m",
        [
            ("cat log", 0, "Exit code 3"),
            ("cat x", 1, "no x"),
            ("pwd", 0, "/"),
            ("rm x", "refused", "The user doesn't want to proceed."),
            ("sleep 999", "timeout", "Command timed out after 2m"),
            ("npm start", None, ""),
            ("grep x y", 1, ""),
            ("odd", None, "Something broke"),
            ("last", None, ""),
        ],
    ),
    "Codex": (
        [
            make_codex_record("session_meta", id="s", cwd="/app"),
            make_codex_record("turn_context", model="m"),
            *make_codex_call(
                "a", "exec_command", {"cmd": "ls x"}, EXITED_HEADER.format(2) + "no x"
            ),
            *make_codex_call(
                "b",
                "shell",
                {"command": ["/bin/bash", "-lc", "ls | wc"]},
                '{"output": "3", "metadata": {"exit_code": 0}}',
            ),
            *make_codex_call(
                "c", "shell", {"command": ["rg", "a b"]}, "Process exited with no code"
            ),
            *make_codex_call("d", "exec_command", {"cmd": "make"}, RUNNING_HEADER + "one "),
            *make_codex_call(
                "e", "write_stdin", {"session_id": 7}, EXITED_HEADER.format(0) + "two"
            ),
            *make_codex_call(
                "f", "exec_command", {"cmd": "cat log"}, RUNNING_HEADER + EXITED_HEADER.format(9)
            ),
            *make_codex_call(
                "g", "shell_command", {"command": "id"}, "Exit code: 0\nWall time: 0 s\nOutput:\nme"
            ),
            *make_codex_call(
                "h", "exec_command", {"cmd": "a\nb"}, "Command: a\nb\n" + EXITED_HEADER.format(1)
            ),
        ],
        "m",
        [
            ("ls x", 2, "no x"),
            ("ls | wc", 0, "3"),
            ("rg 'a b'", None, "Process exited with no code"),
            ("make", 0, "one two"),
            ("cat log", None, EXITED_HEADER.format(9)),
            ("id", 0, "me"),
            ("a\nb", 1, ""),
        ],
    ),
    "Codex, from code": (
        [
            *make_codex_script("a", 'text(await tools.exec_command({"cmd": "ls x"}))'),
            make_codex_record(
                "event_msg",
                type="item_completed",
                item=make_execution_item(
                    "e", ["/bin/zsh", "-lc", "ls x"], 2, "no x", type="CommandExecution"
                ),
            ),
        ],
        None,
        [("ls x", 2, "no x")],
    ),
    "Codex, from code that leaves no record": (
        [
            *make_codex_script(
                "a", 'text(tools.exec_command({cmd: "ls"}))', '{"output":"a","exit_code":0}'
            ),
            *make_codex_script(
                "b", 'tools.exec_command({cmd: "id"}); tools.exec_command({cmd: "ls " + x})'
            ),
        ],
        None,
        [("ls", 0, "a"), ("id", None, "")],
    ),
    "codex exec": (
        [
            {"type": "thread.started", "thread_id": "s"},
            make_codex_exec_event("started", "item_0", "/bin/bash -lc 'ls x'", None),
            make_codex_exec_event("completed", "item_0", "/bin/bash -lc 'ls x'", 2, "no x"),
            make_codex_exec_event("completed", "item_0", "rm x", None, status="declined"),
            make_codex_exec_event("started", "item_1", "bash -lc top", None),
        ],
        None,
        [("ls x", 2, "no x"), ("rm x", "refused", ""), ("top", None, "")],
    ),
    "DeepSeek Harness": (
        [
            {"type": "session", "id": "s", "createdAt": 1},
            {"type": "request/header", "data": {"header": {"config": {"model": "m"}}}},
            *make_deepseek_call("a", "true", "(no output)"),
            *make_deepseek_call("b", "ls a x", "a\n[stderr]\nno x\n[exit code: 2]"),
            *make_deepseek_call(
                "c", "yes", "y\n[timed out after 9ms]\n[killed by signal: SIGTERM]"
            ),
            *make_deepseek_call("d", "rm x", "Error: the user rejected it", is_error=True),
        ],
        "m",
        [
            ("true", 0, ""),
            ("ls a x", 2, "a"),
            ("yes", "timeout", "y"),
            ("rm x", "refused", "Error: the user rejected it"),
        ],
    ),
    "Gemini CLI": (
        [
            {"sessionId": "s", "projectHash": "p"},
            make_gemini_message("ls"),
            make_gemini_message(
                "ls", "<untrusted_context>\nOutput: a\nProcess Group PGID: 7\n</untrusted_context>"
            ),
            {
                "$set": {
                    "messages": [
                        make_gemini_message("ls", "Output: a"),
                        make_gemini_message("no", "Output: (empty)\nExit Code: 1"),
                    ]
                }
            },
            make_gemini_message(
                "id",
                "Command: id\nDirectory: .\nOutput: me\nError: (none)\nExit Code: 0\nSignal: 0",
            ),
            make_gemini_message("top", "Command moved to background"),
        ],
        "m",
        [
            ("ls", 0, "a"),
            ("no", 1, ""),
            ("id", 0, "me"),
            ("top", None, "Command moved to background"),
        ],
    ),
    "opencode": (
        {
            "messages": [
                {
                    "info": {"modelID": "m", "sessionID": "s"},
                    "parts": [
                        {"type": "text"},
                        make_opencode_part("ls x", output="no x", metadata={"exit": 2}),
                        make_opencode_part("rm x", "error", error="The user rejected it"),
                        make_opencode_part("top", "running"),
                    ],
                }
            ]
        },
        "m",
        [("ls x", 2, "no x"), ("rm x", "refused", "The user rejected it"), ("top", None, "")],
    ),
    "OpenHands": (
        [
            *make_openhands_events(1, "make", -1, "one "),
            *make_openhands_events(3, "y", 2, "two", is_input=True),
            *make_openhands_events(5, "top", -1, "busy"),
        ],
        None,
        [("make", 2, "one two"), ("top", None, "busy")],
    ),
    "OpenHands SDK": (
        [
            {
                "id": "e",
                "source": "agent",
                "kind": "ActionEvent",
                "tool_name": "terminal",
                "tool_call_id": "c",
                "action": {"command": "ls"},
            },
            {
                "kind": "ObservationEvent",
                "action_id": "e",
                "observation": {"content": [{"type": "text", "text": "a"}], "exit_code": 0},
            },
        ],
        None,
        [("ls", 0, "a")],
    ),
    "Kimi, old wire": (
        [
            {"type": "metadata", "protocol_version": "1.3"},
            make_kimi_record("ToolCall", id="Shell:0", function=make_shell_function('{"comm')),
            make_kimi_record("ToolCallPart", arguments_part='and": "ls"}'),
            make_kimi_record("ToolCall", id="Glob:1", function={"name": "Glob", "arguments": None}),
            make_kimi_record("ToolCallPart", arguments_part="{}"),
            make_kimi_result("Shell:0", False, "Command executed successfully.", "a"),
            make_kimi_record(
                "ToolCall", id="Shell:0", function=make_shell_function('{"command": "ls x"}')
            ),
            make_kimi_result("Shell:0", True, "Command failed with exit code: 2.", "no x"),
            make_kimi_record(
                "ToolCall", id="Shell:2", function=make_shell_function('{"command": "x"}')
            ),
            make_kimi_result(
                "Shell:2", True, "Failed", "Command failed with exit code: 127.\nno x"
            ),
            make_kimi_record(
                "ToolCall", id="Shell:1", function=make_shell_function('{"command": "sleep 99"}')
            ),
            make_kimi_result("Shell:1", True, "Command killed by timeout (60s)"),
            make_kimi_record(
                "SubagentEvent",
                task_tool_call_id="t",
                event=make_kimi_record(
                    "ToolCall", id="s", function=make_shell_function('{"command": "id"}')
                )["message"],
            ),
        ],
        None,
        [
            ("ls", 0, "a"),
            ("ls x", 2, "no x"),
            ("x", 127, "no x"),
            ("sleep 99", "timeout", ""),
            ("id", None, ""),
        ],
    ),
    "Kimi, new wire": (
        [
            {"type": "llm.request", "model": "m"},
            *make_kimi_call("a", {"command": "ls"}, output="a"),
            *make_kimi_call(
                "b", {"command": "ls x"}, output="Command failed with exit code: 2.", isError=True
            ),
            *make_kimi_call("c", {"command": "make", "run_in_background": True}, output="task 1"),
        ],
        "m",
        [("ls", 0, "a"), ("ls x", 2, ""), ("make", None, "task 1")],
    ),
    "Kimi context": (
        [
            {"role": "_checkpoint", "id": 0},
            *make_chat_call(
                "a", "Shell", "ls", "<system>Command executed successfully.</system>\na"
            ),
            *make_chat_call(
                "b", "Shell", "x", "<system>ERROR: Command failed with exit code: 127.</system>"
            ),
            *make_chat_call("c", "Shell", "rm x", "<system>ERROR: Shell blocked by hook</system>"),
            {
                "role": "assistant",
                "tool_calls": [{"function": make_shell_function('{"command": "echo \\"cu')}],
            },
        ],
        None,
        [("ls", 0, "a"), ("x", 127, ""), ("rm x", "refused", ""), ('echo "cu', None, "")],
    ),
    "OpenAI-style messages": (
        {
            "model": "m",
            "messages": [
                *make_chat_call("call_0", "bash", "ls", "a"),
                *make_chat_call("call_0", "run_command", "ls x", '{"stdout": "", "exit_code": 2}'),
                *make_chat_call("call_0", "bash", "cat job.json", '{"exit_code": 5}'),
                *make_chat_call("call_0", "str_replace_editor", "view", ""),
            ],
        },
        "m",
        [("ls", 0, "a"), ("ls x", 2, ""), ("cat job.json", 0, '{"exit_code": 5}')],
    ),
    "mini-swe-agent 1": (
        make_mini_swe_trajectory(
            [
                {"role": "system", "content": "Reply like this:\n```bash\nexample\n```"},
                *make_chat_turn(
                    "So:\n```bash\nls\n```", "<returncode>0</returncode>\n<output>\na\n</output>"
                ),
                *make_chat_turn("No block", "Please give exactly one"),
                *make_chat_turn("```bash\none\n```\n```bash\ntwo\n```", "Please give exactly one"),
                *make_chat_turn(
                    "```bash\nyes\n```", "The last command <command>yes</command> timed out"
                ),
                *make_chat_turn("```bash\necho SUBMIT\n```", "diff"),
            ]
        ),
        "m",
        [
            ("ls", 0, "a\n"),
            ("yes", "timeout", "The last command <command>yes</command> timed out"),
            ("echo SUBMIT", None, "diff"),
        ],
    ),
    "mini-swe-agent 2": (
        make_mini_swe_trajectory(
            [
                *make_chat_call(
                    "a", "bash", "ls x", "cut", extra={"returncode": 2, "raw_output": "no x"}
                ),
                *make_chat_call(
                    "b", "bash", "yes", "", extra={"returncode": -1, "exception_info": "timed out"}
                ),
                *make_chat_call(
                    "c", "bash", "id", "<returncode>0</returncode>\n<output>\nme</output>"
                ),
                *make_chat_turn("Next I might run\n```bash\nls\n```", "No tool calls found"),
            ]
        ),
        "m",
        [("ls x", 2, "no x"), ("yes", "timeout", ""), ("id", 0, "me")],
    ),
    "mini-swe-agent 2, messages alone": (
        {
            "messages": make_chat_call(
                "a", "bash", "ls", "cut", extra={"returncode": 0, "raw_output": "a"}
            )
        },
        None,
        [("ls", 0, "a")],
    ),
    "ATIF": (
        {
            "schema_version": "ATIF-v1.6",
            "agent": {"name": "any", "model_name": "m"},
            "steps": [
                {"source": "user", "message": "Go"},
                make_atif_step("bash_command", {"keystrokes": "ls\n"}, "a"),
                make_atif_step("bash_command", {"keystrokes": "C-c"}, ""),
                make_atif_step("terminal", {"command": "id"}, '{"output": "me", "exit_code": 0}'),
                make_atif_step("exec", {"command": "false"}, "(Command exited with code 1)"),
                make_atif_step("exec", {"command": "x"}, "x: not found"),
                make_atif_step(
                    "execute_bash", {"command": "top"}, "[Command finished with exit code -1]"
                ),
                make_atif_step("str_replace_editor", {"command": "create"}, ""),
            ],
        },
        "m",
        [
            ("ls", None, "a"),
            ("id", 0, "me"),
            ("false", 1, ""),
            ("x", None, "x: not found"),
            ("top", None, ""),
        ],
    ),
}
