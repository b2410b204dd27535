"""How to start each real agent against the scripted model, with its own prompts turned off."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from model import Call


@dataclass(frozen=True)
class Start:
    argv: list[str]
    env: dict[str, str]
    files: dict[str, str] = field(default_factory=dict)
    """Contents, by path below the home."""


@dataclass(frozen=True)
class Agent:
    name: str
    start: Callable[[str, Path], Start]
    """From the model's address and the project."""
    shell: Callable[[str], Call]
    write: Callable[[str], Call] | None = None
    closing: tuple[Call, ...] = ()


def claude(url: str, _: Path) -> Start:
    env = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "unused",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    return Start(["claude", "-p", "go", "--dangerously-skip-permissions"], env)


def codex(url: str, _: Path) -> Start:
    config = f"""model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
"""
    argv = ["codex", "exec", "--dangerously-bypass-approvals-and-sandbox", "go"]
    return Start(argv, {}, {".codex/config.toml": config})


def gemini(url: str, _: Path) -> Start:
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
    }
    env = {
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_API_KEY": "unused",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    }
    argv = ["gemini", "-m", "gemini-2.5-flash", "-p", "go", "--yolo"]
    return Start(argv, env, {".gemini/settings.json": json.dumps(settings, indent=2)})


def opencode(url: str, _: Path) -> Start:
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "models": {"m": {}},
        "options": {"baseURL": f"{url}/v1", "apiKey": "unused"},
    }
    config = {"provider": {"scripted": provider}, "permission": "allow"}
    off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS")
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {"npm_config_offline": "true"}
    files = {".config/opencode/opencode.json": json.dumps(config, indent=2)}
    return Start(["opencode", "run", "-m", "scripted/m", "go"], env, files)


def mini(url: str, _: Path) -> Start:
    env = {
        "OPENAI_API_BASE": f"{url}/v1",
        "OPENAI_API_KEY": "unused",
        "MSWEA_CONFIGURED": "true",
        "MSWEA_COST_TRACKING": "ignore_errors",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
    return Start(["mini", "-m", "openai/scripted", "-t", "go", "-y", "--exit-immediately"], env)


def openclaw(url: str, project: Path) -> Start:
    provider = {
        "baseUrl": f"{url}/v1",
        "apiKey": "unused",
        "api": "openai-completions",
        "models": [{"id": "m", "name": "m"}],
    }
    agent = {"model": {"primary": "scripted/m"}, "workspace": str(project), "skipBootstrap": True}
    config = {
        "update": {"checkOnStart": False},
        "telemetry": {"enabled": False},
        "discovery": {"mdns": {"mode": "off"}},
        "memory": {"search": {"enabled": False}},
        "models": {"catalogRefresh": {"enabled": False}, "providers": {"scripted": provider}},
        "agents": {"defaults": agent},
        "tools": {"exec": {"host": "gateway", "mode": "full"}},
    }
    argv = ["openclaw", "agent", "--local", "--agent", "main", "--message", "go"]
    files = {".openclaw/openclaw.json": json.dumps(config, indent=2)}
    return Start(argv, {"CI": "1", "OPENCLAW_OFFLINE": "1"}, files)


def tool(name: str, key: str, **others: str) -> Callable[[str], Call]:
    return lambda value: Call(name, {key: value, **others})


AGENTS = [
    Agent("claude", claude, tool("Bash", "command"), tool("Write", "file_path", content="x")),
    Agent("codex", codex, tool("exec_command", "cmd")),
    Agent(
        "gemini",
        gemini,
        tool("run_shell_command", "command"),
        tool("write_file", "file_path", content="x"),
    ),
    Agent(
        "opencode",
        opencode,
        tool("bash", "command", description="step"),
        tool("write", "filePath", content="x"),
    ),
    Agent(
        "mini",
        mini,
        tool("bash", "command"),
        closing=(Call("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}),),
    ),
    Agent("openclaw", openclaw, tool("exec", "command"), tool("write", "path", content="x")),
]
