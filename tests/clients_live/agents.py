"""Commands that run each real agent against a local model, with a dummy key and no telemetry.

In each function, `directory` is the agent's configuration directory.
"""

import json
import subprocess
from typing import NamedTuple

from tests.clients_live.fake_model import GEMINI_MODEL
from tests.support import PROJECT

TOOLS_DIRECTORY = PROJECT / ".tools" / "clients"
NODE_BIN = TOOLS_DIRECTORY / "node_modules" / ".bin"
CONDA_BIN = TOOLS_DIRECTORY / "conda" / "bin"
PATH = f"{CONDA_BIN}:/usr/bin:/bin"

_CODEX_SETTINGS = """\
model = "{model}"
model_provider = "local"
check_for_update_on_startup = false
web_search = "disabled"

[model_providers.local]
name = "local"
base_url = "{url}/v1"
wire_api = "responses"

[analytics]
enabled = false

[feedback]
enabled = false

[features]
apps = false
plugins = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
model_catalog_lookup = false
api_key_model_discovery = false
"""


class AgentCommand(NamedTuple):
    command: list
    env: dict


def prepare_claude_code(url, directory):
    # With npm install scripts disabled, the binary stays in the platform-specific package.
    binary = next(TOOLS_DIRECTORY.glob("node_modules/@anthropic-ai/claude-code-linux-*/claude"))
    env = {
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "MCP_CONNECT_TIMEOUT_MS": "30000",  # The default can expire on a busy machine.
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
    }
    flags = ["--allowedTools", "mcp__mcp-shell__shell", "--tools", ""]
    return AgentCommand([binary, "-p", "go", *flags, "--permission-mode", "dontAsk"], env)


def prepare_kimi(url, directory):
    env = {
        "KIMI_DISABLE_TELEMETRY": "1",
        "KIMI_CODE_NO_AUTO_UPDATE": "1",
        "KIMI_CODE_MODEL_CATALOG_REFRESH_ON_START": "0",
        "KIMI_MODEL_NAME": "x",
        # As Kimi's own models have.
        "KIMI_MODEL_CAPABILITIES": "tool_use,dynamically_loaded_tools",
        "KIMI_MODEL_API_KEY": "dummy",
        "KIMI_MODEL_BASE_URL": f"{url}/v1",
    }
    return AgentCommand([NODE_BIN / "kimi", "-p", "go"], env)


def prepare_deepseek(url, directory):
    env = {
        "DSH_TELEMETRY_DISABLED": "1",
        "DSH_TELEMETRY_MODE": "DISABLED",
        "DEEPSEEK_API_KEY": "dummy",
        "DEEPSEEK_BASE_URL": url,
        "DEEPSEEK_SEARCH_BASE_URL": url,
        "DSH_HOME": str(directory),
    }
    return AgentCommand(
        [TOOLS_DIRECTORY / "deepseek" / "bin" / "dsh", "--profile", "headless", "go"], env
    )


def prepare_codex(url, directory, model="x"):
    directory.mkdir(exist_ok=True)
    (directory / "config.toml").write_text(_CODEX_SETTINGS.format(url=url, model=model))
    return AgentCommand([NODE_BIN / "codex", "exec", "--skip-git-repo-check", "go"], {})


def prepare_gemini(url, directory):
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
    }
    # GEMINI_CLI_HOME overrides the parent directory of .gemini, not .gemini itself.
    directory = directory if directory.name == ".gemini" else directory / ".gemini"
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "settings.json").write_text(f"// It allows comments.\n{json.dumps(settings)}")
    env = {
        "GEMINI_API_KEY": "dummy",
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "GEMINI_CLI_NO_RELAUNCH": "true",
    }
    flags = ["--model", GEMINI_MODEL, "--allowed-tools", "mcp_mcp-shell_shell,run_shell_command"]
    return AgentCommand([NODE_BIN / "gemini", *flags, "-p", "go"], env)


def prepare_opencode(url, directory):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
        "models": {"x": {}},
    }
    settings = {
        "provider": {"local": provider},
        "model": "local/x",
        "autoupdate": False,
        "share": "disabled",
    }
    env = {
        "OPENCODE_CONFIG_CONTENT": json.dumps(settings),
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
        "npm_config_offline": "true",
    }
    binary = min(TOOLS_DIRECTORY.glob("node_modules/opencode-linux-*/bin/opencode"))
    return AgentCommand([binary, "run", "go"], env)


def prepare_copilot(url, directory):
    env = {
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_MODEL": "x",
    }
    return AgentCommand([NODE_BIN / "copilot", "-p", "go", "--allow-all-tools"], env)


def trust_codex_hooks(directory, cwd):
    """Mark all hooks as trusted through `codex app-server`, as Codex's /hooks screen does."""
    env = {"PATH": PATH, "HOME": str(directory.parent), "CODEX_HOME": str(directory)}
    popen_options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [NODE_BIN / "codex", "app-server"], env=env, cwd=cwd, **popen_options
    ) as server:

        def send_request(method, **params):
            request = {"id": method, "method": method, "params": params}
            print(json.dumps(request), file=server.stdin, flush=True)
            replies = map(json.loads, server.stdout)
            return next(reply for reply in replies if reply.get("id") == method)["result"]

        send_request("initialize", clientInfo={"name": "tests", "version": "0"})
        (hook_listing,) = send_request("hooks/list", cwds=[str(cwd)])["data"]
        state = {
            hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in hook_listing["hooks"]
        }
        send_request(
            "config/value/write", keyPath="hooks.state", value=state, mergeStrategy="upsert"
        )
