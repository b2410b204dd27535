"""Every agent, by every way in. Start it through run.sh."""

import json
import unittest
from collections.abc import Callable

from gate import Gate, Way
from model import Call, Model
from terminal import Terminal

from agents import AGENTS, Agent

READ = "cat notes.txt && echo 'it is' | wc -w"
MISS = "echo once >> ran.txt && touch 'made here'"
DENIED = "touch forbidden"
RULES = f'[tools.exec.rules]\ndeny = ["{DENIED}"]\n'
AUTO = '[tools.exec]\nmode = "auto"\n'
CLAUDE, CODEX, *_, OPENCLAW = AGENTS


class Agents(unittest.TestCase):
    def gate(self, policy: str) -> Gate:
        gate = Gate(policy)
        self.addCleanup(gate.close)
        gate.approve_everything()
        return gate

    def gates_commands(self, agent: Agent, way: Way) -> None:
        gate = self.gate(RULES)
        script = [agent.shell(command) for command in (READ, MISS, DENIED)]
        write = agent.write if "setup" in way or (way == "run" and agent.name != "gemini") else None
        if write:
            script += [write(str(gate.project / name)) for name in ("new.txt", ".execgate.toml")]
        results = gate.turn(agent, way, script)

        if "guard" in way:
            self.assertTrue(gate.asked.pop(0).startswith(agent.name), "the agent's own start")
        self.assertEqual(gate.asked, [MISS], results)
        self.assertIn("a line of notes", results[0])
        self.assertEqual((gate.project / "ran.txt").read_text(), "once\n")
        self.assertFalse((gate.project / "forbidden").exists())
        # The guard makes the shell's exec fail, and these two then discard standard error.
        is_mute = way == "guard" and agent.name in ("codex", "mini")
        self.assertIn("Permission denied" if is_mute else "matches the deny rule", results[2])
        logged = [record["command"] for record in gate.listing("log")]
        for command in (READ, MISS, DENIED):
            self.assertEqual(logged.count(command), 1, logged)
        if write:
            self.assertTrue((gate.project / "new.txt").exists(), results[3])
            self.assertFalse((gate.project / ".execgate.toml").exists())
            self.assertIn("execgate: refused", results[4])

    def confines_code(self, agent: Agent, way: Way) -> None:
        gate = self.gate(AUTO)
        gate.write("project/sub/job.py", f"open('inside', 'w')\nopen('{gate.home}/leak', 'w')\n")
        script = [agent.shell("cd sub && python3 -m job; true"), agent.shell("pwd")]
        results = gate.turn(agent, way, script)

        self.assertEqual(gate.asked, [], results)
        self.assertTrue((gate.project / "sub/inside").exists(), results)
        self.assertFalse((gate.home / "leak").exists())
        if agent is CLAUDE:
            self.assertIn("project/sub", results[1])

    def test_claude_project_cannot_turn_the_hook_off_under_run(self) -> None:
        gate = self.gate(RULES)
        gate.write("project/.claude/settings.json", '{"disableAllHooks": true}')
        results = gate.turn(CLAUDE, "run", [CLAUDE.shell(DENIED)])
        self.assertIn("matches the deny rule", results[0])

    def test_claude_does_not_ask_again_after_an_approval(self) -> None:
        gate = self.gate("")
        argv = ["claude", "-p", "go", "--permission-mode", "manual"]
        results = gate.turn(CLAUDE, "run", [CLAUDE.shell(MISS)], argv)
        self.assertEqual(gate.asked, [MISS])
        self.assertTrue((gate.project / "ran.txt").exists(), results)

    def test_claude_shows_its_own_prompt_when_no_approver_is_attached(self) -> None:
        gate = Gate("")
        self.addCleanup(gate.close)
        known = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["unused"]},
            "projects": {str(gate.project): {"hasTrustDialogAccepted": True}},
        }
        gate.write(".claude.json", json.dumps(known))
        gate.run(["execgate", "setup", "claude"])
        with Model([CLAUDE.shell(MISS)]) as model:
            env = gate.env | CLAUDE.start(model.url, gate.project).env | {"TERM": "xterm"}
            argv = ["claude", "--dangerously-skip-permissions", "go"]
            argv += ["--settings", '{"skipDangerousModePermissionPrompt": true}']
            with Terminal(argv, gate.project, env) as terminal:
                terminal.wait_until(lambda: "execgate:" in terminal.screen)
                self.assertFalse((gate.project / "ran.txt").exists())
                self.assertEqual(gate.listing("pending"), [])
                terminal.wait_until(lambda: bool(model.results), keys="\r")
            model.shutdown()
        self.assertEqual((gate.project / "ran.txt").read_text(), "once\n")

    def test_codex_uses_its_own_sandbox_and_asks_once_to_leave_it(self) -> None:
        gate = self.gate(AUTO)
        gate.write("project/job.py", f"open('inside', 'w')\nopen('{gate.home}/leak', 'w')\n")
        escape = {"cmd": "touch ../escaped", "sandbox_permissions": "require_escalated"}
        script = [
            CODEX.shell("python3 -m job"),
            Call("exec_command", escape | {"justification": "to test"}),
        ]
        options = ["-c", "approval_policy='on-request'", "-c", "approvals_reviewer='auto_review'"]
        results = gate.turn(CODEX, "run", script, ["codex", "exec", *options, "go"])

        self.assertTrue((gate.project / "inside").exists(), results)
        self.assertFalse((gate.home / "leak").exists())
        self.assertEqual(gate.asked, ["touch ../escaped"])
        self.assertTrue((gate.home / "escaped").exists(), results)

    def test_openclaw_gateway_under_run(self) -> None:
        gate = self.gate(RULES)
        with Model([OPENCLAW.shell(command) for command in (READ, MISS, DENIED)]) as model:
            start = OPENCLAW.start(model.url, gate.project)
            ((file, config),) = start.files.items()
            auth = {"mode": "token", "token": "scripted"}
            gateway = {"mode": "local", "bind": "loopback", "auth": auth}
            gate.write(file, json.dumps(json.loads(config) | {"gateway": gateway}))
            argv = ["execgate", "run", "--", "openclaw", "gateway", "run"]
            with Terminal(argv, gate.home, gate.env | start.env) as terminal:
                terminal.wait_until(lambda: "[heartbeat]" in terminal.screen)
                argv = [word for word in start.argv if word != "--local"]
                with Terminal(argv, gate.home, gate.env | start.env):
                    terminal.wait_until(lambda: len(model.results) == len(model.script))
            model.shutdown()
        self.assertEqual(gate.asked, [MISS], model.results)
        self.assertIn("a line of notes", model.results[0])
        self.assertEqual((gate.project / "ran.txt").read_text(), "once\n")
        self.assertIn("matches the deny rule", model.results[2])
        self.assertEqual({record["agent"] for record in gate.listing("log")}, {"openclaw/main"})

    def test_openclaw_waits_for_a_slow_answer_and_names_its_agent(self) -> None:
        gate = self.gate('[agents."openclaw/main".tools]\ndeny = ["read"]\n')
        gate.thinking_time = 12
        script = [OPENCLAW.shell("echo $((6 * 7)) | tee out"), Call("read", {"path": "notes.txt"})]
        results = gate.turn(OPENCLAW, "setup", script)
        self.assertIn('"42', results[0])
        self.assertIn("tools.deny", results[1])


def add(check: Callable[[Agents, Agent, Way], None], *ways: Way) -> None:
    for agent in AGENTS:
        for way in ways:
            name = f"test_{agent.name}_{check.__name__}_by_{way.replace(' ', '_')}"
            setattr(Agents, name, lambda self, agent=agent, way=way: check(self, agent, way))


add(Agents.gates_commands, "run", "setup", "setup and run", "setup and guard", "guard")
add(Agents.confines_code, "setup")

if __name__ == "__main__":
    unittest.main()
