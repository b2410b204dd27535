"""A gate in a scratch home, an operator who answers it, and one agent's turn under it."""

import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from model import Call, Json, Model

from agents import Agent, Start

Way = Literal["run", "setup", "setup and run", "setup and guard", "guard"]
LONGEST_TURN = 600


class Gate:
    def __init__(self, policy: str) -> None:
        self.scratch = tempfile.TemporaryDirectory(dir=os.environ["HOMES"])
        self.home = Path(self.scratch.name).resolve()
        self.project = self.home / "project"
        self.env = {"HOME": str(self.home), "SHELL": "/bin/bash"}
        self.env |= {name: os.environ[name] for name in ("PATH", "LANG")}
        self.asked: list[str] = []
        self.thinking_time = 1.0
        self.watcher: subprocess.Popen[str] | None = None
        self.write("project/notes.txt", "a line of notes\n")
        self.write(".config/execgate/config.toml", policy)
        self.run(["git", "init", "--quiet"])

    def write(self, name: str, content: str) -> None:
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(content)

    def run(self, argv: Sequence[str], env: dict[str, str] | None = None) -> str:
        done = subprocess.run(
            argv,
            cwd=self.project,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
            timeout=LONGEST_TURN,
        )
        assert done.returncode == 0, f"{argv} failed:\n{done.stdout}\n{done.stderr}"
        return done.stdout

    def listing(self, *arguments: str) -> list[Json]:
        return list(map(json.loads, self.run(["execgate", *arguments, "--json"]).splitlines()))

    def approve_everything(self) -> None:
        """Attaches an operator, who notes each request in `asked`."""
        self.run(["execgate", "daemon", "start"])
        follow = ["execgate", "pending", "--follow", "--json"]
        self.watcher = subprocess.Popen(follow, env=self.env, stdout=subprocess.PIPE, text=True)
        threading.Thread(target=self.answer, args=[self.watcher.stdout], daemon=True).start()
        while not self.listing("status")[0]["daemon"]["approvers"]:
            time.sleep(0.05)

    def answer(self, lines: Sequence[str]) -> None:
        for request in map(json.loads, lines):
            self.asked.append(request["command"])
            time.sleep(self.thinking_time)
            self.run(["execgate", "approve", request["id"]])

    def turn(
        self, agent: Agent, way: Way, script: list[Call], argv: Sequence[str] = ()
    ) -> list[str]:
        """What the model is told about each call of the script."""
        with Model([*script, *agent.closing]) as model:
            start = agent.start(model.url, self.project)
            self.start(agent, way, replace(start, argv=list(argv or start.argv)))
            model.shutdown()
        assert len(model.results) >= len(script), model.results
        return model.results

    def start(self, agent: Agent, way: Way, start: Start) -> None:
        for name, content in start.files.items():
            self.write(name, content)
        # The guard is for programs that execgate does not know, such as `env`.
        prefix = ["execgate", "run", "--"] + ["env"] * ("guard" in way)
        try:
            if "setup" in way:
                self.run(["execgate", "setup", agent.name])
            self.run(prefix * (way != "setup") + start.argv, start.env)
        finally:
            self.run(["execgate", "setup", agent.name, "--undo"])

    def close(self) -> None:
        if self.watcher:
            self.watcher.kill()
            self.watcher.communicate()
        self.run(["execgate", "daemon", "stop"])
        self.scratch.cleanup()
