"""Runs `run` on tiny tasks with a scripted model, and checks what Harbor recorded. `check` starts it."""

import json
import os
import ssl
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, override

from harbor.models.trajectories import Trajectory
from harbor.models.trial.result import TrialResult

from perch_agent import Perch

KEY = "key-of-the-check"
# It starts like a slash command, and would run something if a shell read it.
INSTRUCTION = "/app is for task:{} '$(touch ran)' \"$(touch ran)\" `touch ran`\nEOF\n\\ é"
SERVER = "echo up; while sleep 0.1; do [ -e ping ] && echo asked && touch pong; done"
# Each task's commands. Then the model is done, or, in `late`, asks for the last one without end.
SCRIPTS = {
    "solved": [SERVER, "env; touch /installed-agent/perch/beyond"],
    "late": [SERVER, "sleep 1"],
}
STATUSES = {"refused": 401, "limited": 429}
VERIFIER = f"""\
#!/bin/bash
set -ex
echo 0 >/logs/verifier/reward.txt
grep -qs -- '--jso[n]' /proc/[0-9]*/cmdline && exit
grep -rqs '{KEY[:-1]}[{KEY[-1]}]' /logs/agent /installed-agent /tmp /proc/[0-9]*/cmdline && exit
[ -e ran ] && exit
touch ping
timeout 20 sh -c 'until [ -e pong ]; do sleep 0.1; done'
echo 1 >/logs/verifier/reward.txt
"""
requests: list[dict[str, Any]] = []
failures: list[str] = []


def expect(what: str, found: object, wanted: object) -> None:
    print(f"ok    {what}" if found == wanted else f"FAIL  {what}: {found!r}, not {wanted!r}")
    if found != wanted:
        failures.append(what)


class Model(BaseHTTPRequestHandler):
    """The Messages API. Each reply is 1,000 tokens in, of which 400 are cached, and 10 out."""

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        requests.append(body)
        task = json.dumps(body["messages"]).split("task:")[1].split()[0]
        if (self.path, self.headers["x-api-key"]) != ("/v1/messages", KEY):
            return self.answer(400, "the wrong path or key")
        if task in STATUSES:
            return self.answer(STATUSES[task], "no")

        step = sum(message["role"] == "assistant" for message in body["messages"])
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
        if task == "late" or step < len(SCRIPTS[task]):
            # The comment is there because perch ends a turn that repeats itself.
            command = {"cmd": f"{SCRIPTS[task][min(step, 1)]} # {step}", "wait_for": "^up"}
            block = {"type": "tool_use", "id": f"call{step}", "name": "exec_command"}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(command)}
        usage = {"input_tokens": 600, "cache_read_input_tokens": 400, "output_tokens": 10}
        stop = {"stop_reason": "tool_use" if "id" in block else "end_turn"}
        events = [
            {"type": "message_start", "message": {"usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ]
        self.answer(200, "".join(f"data: {json.dumps(event)}\n\n" for event in events))

    def answer(self, status: int, body: str) -> None:
        data = body.encode()
        self.send_response(status)
        self.send_header("content-type", "text/event-stream" if status == 200 else "text/plain")
        self.send_header("content-length", str(len(data)))
        self.send_header("retry-after", "3600")
        with suppress(OSError):  # An interrupted perch hangs up.
            self.end_headers()
            self.wfile.write(data)

    @override
    def log_message(self, format: str, *args: Any) -> None:
        pass


def serve(scratch: Path) -> str:
    """Over HTTPS, so that perch gets through only with the certificates that the adapter brings."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=model"
    request += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    request += " -keyout tls.key -out tls.pem"
    subprocess.run(request.split(), cwd=scratch, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(scratch / "tls.pem", scratch / "tls.key")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"https://127.0.0.1:{server.server_port}"


def write_task(folder: Path) -> None:
    (folder / "environment").mkdir(parents=True)
    (folder / "tests").mkdir()
    (folder / "tests/test.sh").write_text(VERIFIER if folder.name in SCRIPTS else "#!/bin/bash\n")
    (folder / "instruction.md").write_text(INSTRUCTION.format(folder.name))
    settings = f"[agent]\ntimeout_sec = {20 if folder.name == 'late' else 120}\n"
    if folder.name == "late" and Path("/proc/self/uid_map").read_text().split()[2] != "1":
        settings += 'user = "nobody"\n'  # Only the real root has other users to give.
    (folder / "task.toml").write_text(settings)


def check_trials(scratch: Path) -> None:
    for name in [*SCRIPTS, *STATUSES]:
        write_task(scratch / "tasks" / name)
    (scratch / "config.toml").write_text("[models.m]\nprice = { input = 10, cached = 5, output = 200 }")
    command = [str(Path(__file__).with_name("run")), "anthropic/m", "--base-url", serve(scratch)]
    command += ["--path", f"{scratch}/tasks", "--jobs-dir", str(scratch), "--job-name", "job"]
    command += ["--env", "jail:Jail", "--ek", f"scratch={scratch}", "--quiet"]
    command += ["--ak", f"config={scratch}/config.toml", "--ak", "max_steps=99"]
    command += ["--ak", "disable_web_search=true", "--ak", "max_cost=5"]
    variables = {"ANTHROPIC_API_KEY": KEY, "SSL_CERT_FILE": f"{scratch}/tls.pem", "HOME": str(scratch)}
    subprocess.run(command, env=os.environ | variables, check=True)

    errors = {
        "solved": None,
        "late": "AgentTimeoutError",
        "refused": "AgentAuthenticationError",
        "limited": "ApiRateLimitError",
    }
    for name, wanted in errors.items():
        [folder] = (scratch / "job").glob(f"{name}__*")
        result = TrialResult.model_validate_json((folder / "result.json").read_text())
        error = result.exception_info
        expect(f"{name}: the error", error and error.exception_type, wanted)
        if error and error.exception_type != wanted:
            print(error.exception_message)
        if name not in SCRIPTS or not (used := result.agent_result):
            continue

        rewards = result.verifier_result and result.verifier_result.rewards
        expect(f"{name}: perch has gone, its server answers, no key is left", rewards, {"reward": 1})
        steps = Trajectory.model_validate_json((folder / "agent/trajectory.json").read_text()).steps
        expect(f"{name}: the instruction", steps[0].message, " " + INSTRUCTION.format(name))
        expect(
            f"{name}: a call has its result", any("\\nup" in str(step.observation) for step in steps), True
        )
        replies = max(1, sum(step.source == "agent" for step in steps))
        found = used.n_input_tokens, used.n_cache_tokens, used.n_output_tokens
        expect(f"{name}: tokens", found, (1000 * replies, 400 * replies, 10 * replies))
        expect(f"{name}: cost", round((used.cost_usd or 0) / replies, 6), 0.01)
        last = json.loads((folder / "agent/events.jsonl").read_bytes().splitlines()[-1])
        expect(
            f"{name}: the log's end",
            last.get("outcome"),
            {"status": "interrupted" if wanted else "completed"},
        )

    # Harbor blots keys out of the job's folder at the end, so a search there would prove nothing.
    commands, sent = (scratch / "commands").read_text(), json.dumps(requests)
    expect(
        "no command line has the key or the instruction",
        (KEY in commands, "task:" in commands),
        (False, False),
    )
    expect(
        "a command's environment is shown, without the key", ("PAGER=cat" in sent, KEY in sent), (True, False)
    )
    expect("a command writes outside the workspace", len(list(scratch.glob("roots/*/*/perch/beyond"))), 1)
    expect("web search can be turned off", "web_search" in sent, False)


def check_names(scratch: Path) -> None:
    for name, wire_api, url in [
        ("anthropic/m", "messages", "https://api.anthropic.com/v1"),
        ("openai/m", "responses", "https://api.openai.com/v1"),
        ("gemini/m", "chat", "https://generativelanguage.googleapis.com/v1beta/openai"),
        ("deepseek/m", "chat", "https://api.deepseek.com"),
        ("openrouter/maker/m", "chat", "https://openrouter.ai/api/v1"),
        ("groq/m", "chat", "https://api.groq.com/openai/v1"),
    ]:
        provider, model = name.split("/", 1)
        settings = Perch(scratch, model_name=name, binary=os.environ["PERCH_BINARY"]).settings()
        keys = ["provider", "model", f"providers.{provider}.wire_api", f"providers.{provider}.base_url"]
        expect(name, [settings.get(key) for key in keys], [provider, model, wire_api, url])


if __name__ == "__main__":
    for variable in list(os.environ):
        if variable.endswith(("_API_KEY", "_BASE_URL", "_API_BASE")):
            del os.environ[variable]
    with tempfile.TemporaryDirectory() as made:
        check_names(Path(made))
        check_trials(Path(made))
    sys.exit(f"{len(failures)} failed" if failures else 0)
