"""Puts mini-swe-agent's local commands under execgate.

Written by execgate. To remove it, run `execgate setup mini --undo`.
Python loads this at every start, so it does nothing until mini-swe-agent is imported.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

HOOK = ["execgate-shim"]
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
REFUSED = 77


def ask(event: dict[str, object]) -> str:
    import json
    import subprocess

    done = subprocess.run(
        HOOK, input=json.dumps(event), capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise PermissionError(done.stderr or "execgate: nothing was run: its hook failed")
    return done.stdout


def gate(environment: Any) -> None:
    import shlex

    if hasattr(environment, "ungated_execute"):
        return
    environment.ungated_execute = environment.execute

    def execute(self: Any, action: dict[str, str], cwd: str = "", **options: object) -> object:
        command = action.get("command", "")
        if command.strip() == SUBMIT:
            return self.ungated_execute(action, cwd, **options)
        project = os.path.abspath(self.config.cwd or ".")
        place = {"session_id": project, "project": project, "cwd": os.path.abspath(cwd or project)}
        try:
            shims = ask({**place, "hook_event_name": "ShellRequest"})
            ask({**place, "tool_name": "bash", "tool_input": {"command": command}})
        except OSError as refusal:
            return {"output": str(refusal), "returncode": REFUSED, "exception_info": ""}
        gated = "exec " + shlex.join([f"{shims}/sh", "-c", command])
        return self.ungated_execute({**action, "command": gated}, cwd, **options)

    environment.execute = execute


def leave_python_path() -> None:
    """Keeps this module from the Python programs that the agent starts."""
    own, _, rest = os.environ.get("PYTHONPATH", "").partition(os.pathsep)
    if own == os.path.dirname(__file__):
        del os.environ["PYTHONPATH"]
        os.environ.update({"PYTHONPATH": rest} if rest else {})


class Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "minisweagent.environments.local":
            return None
        from importlib.util import find_spec

        sys.meta_path.remove(self)
        spec: Any = find_spec(name)
        load = spec.loader.exec_module

        def load_and_gate(module: ModuleType) -> None:
            load(module)
            gate(module.LocalEnvironment)
            leave_python_path()

        spec.loader.exec_module = load_and_gate
        found: ModuleSpec = spec
        return found


sys.meta_path.insert(0, Finder())
