"""Default locations of agent logs."""

import os
from pathlib import Path

# For each agent: the environment variable that overrides its home directory, the default home
# directory, and a glob for the logs inside it.
LOG_LOCATIONS = (
    ("CLAUDE_CONFIG_DIR", ".claude", "projects"),
    ("CLINE_DIR", ".cline", "data/sessions/*/*.messages.json"),
    ("COPILOT_HOME", ".copilot", "session-state/*/events.jsonl"),
    ("CURSOR_CONFIG_DIR", ".cursor", "projects/*/agent-transcripts"),
    ("PI_CODING_AGENT_DIR", ".pi/agent", "sessions"),
    ("CODEX_HOME", ".codex", "sessions"),
    ("CODEX_HOME", ".codex", "archived_sessions"),
    ("DSH_HOME", ".dsh", "sessions"),
    ("GEMINI_CLI_HOME", "", ".gemini/tmp/*/chats"),
    ("KIMI_CODE_HOME", ".kimi-code", "sessions"),
    ("KIMI_SHARE_DIR", ".kimi", "sessions"),
    ("XDG_DATA_HOME", ".local/share", "opencode/opencode*.db"),
    ("XDG_DATA_HOME", ".local/share", "opencode/storage/part"),
    ("OPENHANDS_PERSISTENCE_DIR", ".openhands", "conversations/*/events"),
    ("OPENHANDS_PERSISTENCE_DIR", ".openhands", "sessions/*/events"),
)


def find_agent_logs() -> list[Path]:
    """Return the paths of all agents' logs, but not their home directories, which contain keys."""
    paths = []
    for variable, default_home, log_glob in LOG_LOCATIONS:
        home = Path(os.environ.get(variable) or Path.home() / default_home)
        paths += sorted(home.glob(log_glob))
    return paths
