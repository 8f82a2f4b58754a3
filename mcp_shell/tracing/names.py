"""The attribute and event names of trace format 1. A released name never changes its meaning.

Semantic convention names are also literals, because their Python constants lag the specification.
"""

FORMAT_VERSION = 1
SERVICE = "mcp-shell"

# Resource attributes, shared by the calls of one process.
VERSION = "mcp_shell.format.version"
SESSION = "service.instance.id"
ROOTS = "mcp_shell.roots"
POLICY = "mcp_shell.policy.name"
POLICY_DIGEST = "mcp_shell.policy.digest"
BASH_VERSION = "mcp_shell.bash.version"
CONFINED = "mcp_shell.confined"
TEMP_DIRECTORY = "mcp_shell.scratch"
SHELL = "mcp_shell.shell"

# Span attributes from the MCP and GenAI semantic conventions.
METHOD = "mcp.method.name"
PROTOCOL_VERSION = "mcp.protocol.version"
REQUEST_ID = "jsonrpc.request.id"
TRANSPORT = "network.transport"
OPERATION = "gen_ai.operation.name"
TOOL = "gen_ai.tool.name"
ARGUMENTS = "gen_ai.tool.call.arguments"
RESULT = "gen_ai.tool.call.result"
CALL_ID = "gen_ai.tool.call.id"
EXIT_CODE = "process.exit.code"
SESSION_ID = "session.id"
ERROR_TYPE = "error.type"

# Span attributes specific to mcp-shell. A span with an outcome is a call.
OUTCOME = "mcp_shell.outcome"
COMMAND = "mcp_shell.command"
CWD = "mcp_shell.cwd"
TIMEOUT = "mcp_shell.timeout_s"
MAX_CHARS = "mcp_shell.max_chars"
OVERLAY = "mcp_shell.overlay"
PROGRAMS = "mcp_shell.programs"
READS = "mcp_shell.reads"
CLIENT = "mcp_shell.client"
MODEL = "mcp_shell.model"
TASK = "mcp_shell.task"
TRIAL = "mcp_shell.trial"
SUITE_TOOL = "mcp_shell.suite_tool"
FAILURE_CAUSE = "mcp_shell.failure_cause"
INJECTED = "mcp_shell.injected"

# The attributes of a trial's span.
CATEGORY = "mcp_shell.category"
GRADE_VERDICT = "mcp_shell.grade.verdict"
GRADE_FAILURE_CLASS = "mcp_shell.grade.failure_class"

_OUTPUT_FIELDS = ("text", "size", "cut", "sha256", "portable_digest", "unordered_digest")
STDOUT = tuple(f"mcp_shell.stdout.{part}" for part in _OUTPUT_FIELDS)
STDERR = tuple(f"mcp_shell.stderr.{part}" for part in _OUTPUT_FIELDS)

# Span events and their attributes.
FINDING = "mcp_shell.finding"
RULE = "rule"
LEVEL = "level"
MESSAGE = "message"
SUGGESTION = "suggestion"
START = "start"
END = "end"

EXECUTION = "mcp_shell.step"
ARGV = "process.command_args"
EXECUTION_CWD = "process.working_directory"

EVIDENCE = "mcp_shell.evidence"
COMPLETE = "complete"
VARIABLES = "variables"
PROBE_RESULTS = "looks"
FAILED_RULES = "failed_rules"
