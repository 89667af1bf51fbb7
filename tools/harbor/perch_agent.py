"""perch as an agent of Harbor, the runner of Terminal-Bench. See docs/harbor.md."""

import asyncio
import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, override

import certifi
from harbor.agents import agent_auth_resolution as auth
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed import base
from harbor.agents.options import Cli, InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models import trajectories as atif
from harbor.models.agent.context import AgentContext
from harbor.models.model_api_format import ModelApiFormat
from pydantic import Field, FilePath

type Event = dict[str, Any]

# In the container: the binary, its settings and its state.
HOME = "/installed-agent/perch"
BINARY = f"{HOME}/perch"
EVENTS = "events.jsonl"
KEY_VARIABLE = "PERCH_MODEL_KEY"
WIRE_APIS = {
    ModelApiFormat.ANTHROPIC_MESSAGES: "messages",
    ModelApiFormat.OPENAI_RESPONSES: "responses",
    ModelApiFormat.OPENAI_CHAT_COMPLETIONS: "chat",
}

# The key comes in a file, since Harbor puts an exec's variables on Docker's command line.
# OpenSSL reads only hashed names in SSL_CERT_DIR, so the task's programs pass over the spare bundle.
LAUNCH = f"""\
echo $$ >{HOME}/pid
{KEY_VARIABLE}=$(cat {HOME}/key) && rm {HOME}/key || exit
export {KEY_VARIABLE} PERCH_HOME={HOME}
if [ -z "$SSL_CERT_FILE$SSL_CERT_DIR" ] && [ ! -s /etc/ssl/certs/ca-certificates.crt ] &&
  [ ! -s /etc/pki/tls/certs/ca-bundle.crt ] && [ ! -s /etc/ssl/cert.pem ]; then
  export SSL_CERT_DIR={HOME}/certs:/etc/ssl/certs
fi
exec {BINARY} "$@" <{HOME}/instruction
"""
# A container's first process may reap nobody. The command line of a zombie is empty.
INTERRUPT = f"""\
pid=$(cat {HOME}/pid) && kill "$pid" &&
while grep -qs . "/proc/$pid/cmdline"; do sleep 0.1; done
"""
# perch gives an interrupted turn 30 seconds.
INTERRUPT_SECONDS = 40


class PerchOptions(InstalledAgentOptions):
    binary: FilePath = Field(description="A static perch for the container's processor.")
    config: FilePath | None = Field(default=None, description="A config.toml for perch.")
    max_steps: Annotated[int | None, Cli("--max-steps")] = Field(
        default=None, gt=0, description="The most requests to the model, for each task."
    )
    max_cost: Annotated[float | None, Cli("--max-cost")] = Field(
        default=None, gt=0, description="The most US dollars, for each task."
    )


class Perch(base.BaseInstalledAgent):
    options: PerchOptions
    options_model = PerchOptions
    capabilities = AgentCapabilities(
        atif=True, base_url=True, native_config=True, native_web_tools=True, reasoning_effort=True
    )
    MODEL_CONNECTION = auth.ModelConnectionSpec(
        supported_api_formats=list(WIRE_APIS),
        default_api_format_by_provider={
            "anthropic": ModelApiFormat.ANTHROPIC_MESSAGES,
            "openai": ModelApiFormat.OPENAI_RESPONSES,
            "default": ModelApiFormat.OPENAI_CHAT_COMPLETIONS,
        },
        base_url_overrides={
            ("gemini", ModelApiFormat.OPENAI_CHAT_COMPLETIONS): (
                "https://generativelanguage.googleapis.com/v1beta/openai"
            )
        },
    )
    # The class of an error decides whether Harbor retries the trial, and whether its reward counts.
    ERROR_PATTERNS = [
        *base.BaseInstalledAgent.ERROR_PATTERNS,
        base.ErrorPattern(r"the server (reported|gave up|did not answer)", base.UnknownApiError),
        base.ErrorPattern(r"(refused the|wants a) key.*", base.AgentAuthenticationError),
        base.ErrorPattern(r"the server answered 402", base.ApiUsageLimitError),
        base.ErrorPattern(r"the server answered 404", base.ModelNotFoundError),
        base.ErrorPattern(r"the server answered 429", base.ApiRateLimitError),
        base.ErrorPattern(r"the server answered 50\d", base.ApiInternalServerError),
        base.ErrorPattern(r"the server answered 52\d", base.ApiOverloadedError),
        base.ErrorPattern(r"the server was silent", base.ApiResponseStalledError),
        base.ErrorPattern(
            r"the connection (to \S+ failed|closed)|reply broke off", base.ApiConnectionClosedError
        ),
        base.ErrorPattern(r"can't reach http|can't set up HTTPS", base.NetworkConnectionError),
        base.ErrorPattern(r'"cause":"refusal".*', base.AgentSafetyRefusalError),
        base.ErrorPattern(r'"cause":"output_limit".*', base.OutputTokenExceededError),
    ]

    @staticmethod
    @override
    def name() -> str:
        return "perch"

    @classmethod
    @override
    def check_model_credentials(
        cls,
        connection: auth.ResolvedModelConnection,
        *,
        kwargs: dict[str, Any],
        env: Mapping[str, str],
        explicit_env: Mapping[str, str] | None = None,
    ) -> None:
        model_settings(connection)
        if not connection.user_supplied_base_url:
            auth.require_model_api_key(connection, cls.name())

    @override
    def get_version_command(self) -> str:
        return f"{BINARY} --version"

    @override
    def parse_version(self, stdout: str) -> str:
        return stdout.strip().removeprefix("perch ")

    @override
    async def install(self, environment: BaseEnvironment) -> None:
        await self.exec_as_root(environment, f"mkdir -p {HOME}/certs")
        await environment.upload_file(self.options.binary, BINARY)
        bundle = os.environ.get("SSL_CERT_FILE") or certifi.where()
        await environment.upload_file(Path(bundle).resolve(), f"{HOME}/certs/bundle.pem")
        # A binary that does not fit the container fails the setup here, and not the task later.
        await self.exec_as_root(environment, f"chmod 755 {BINARY} && {BINARY} --version")

    @override
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        await self._hand_over(self.render_instruction(instruction), environment)

        # With --keep, the servers that the model started are still there for the verifier.
        words = ["sh", f"{HOME}/launch", "exec", "--json", "--keep"]
        for name, value in self.settings().items():
            words += ["-c", f"{name}={json.dumps(value, ensure_ascii=False)}"]
        events = shlex.quote(str(self.environment_logs_dir / EVENTS))
        stderr = shlex.quote(str(self.environment_logs_dir / "stderr.txt"))
        # Harbor classifies a failure by what is printed, so that has no output of any tool.
        command = (
            f"{shlex.join(words)} {self.build_cli_flags()} >{events} 2>{stderr} || {{ code=$?; "
            f"""tail -n 1 {stderr}; tail -n 1 {events} | grep '"type":"turn_ended"'; exit $code; }}"""
        )
        try:
            await self.exec_as_agent(environment, command)
        except asyncio.CancelledError:
            # At a timeout Harbor only stops waiting, and perch would work on beside the verifier.
            try:
                await environment.exec(INTERRUPT, timeout_sec=INTERRUPT_SECONDS)
            except Exception as error:
                self.logger.warning("Can't interrupt perch: %s", error)
            raise

    def settings(self) -> dict[str, str | bool]:
        # The container is the sandbox, and nobody is there to approve or to undo.
        settings: dict[str, str | bool] = {
            "sandbox_mode": "danger-full-access",
            "approval_policy": "never",
            "checkpoints": False,
            **model_settings(self.model_connection),
        }
        if self.options.reasoning_effort:
            settings["reasoning_effort"] = self.options.reasoning_effort
        if self.options.disable_web_search:
            settings["web_search"] = False
        return settings

    async def _hand_over(self, instruction: str, environment: BaseEnvironment) -> None:
        files = {
            "launch": LAUNCH,
            # After a space, `/app has a bug` is not taken for a slash command.
            "instruction": f" {instruction}" if instruction.startswith("/") else instruction,
            "key": self.model_connection.api_key or "",
        }
        with tempfile.TemporaryDirectory() as private:
            folder = Path(private, "files")
            folder.mkdir()
            for name, text in files.items():
                (folder / name).touch(mode=0o600)
                (folder / name).write_text(text, encoding="utf-8")
            if self.options.config:
                shutil.copyfile(self.options.config, folder / "config.toml")
            await environment.upload_dir(folder, HOME)

        # Harbor does not know the user when it is the image that names one.
        user = int((await self.exec_as_agent(environment, "id -u")).stdout.split()[-1])
        await self.exec_as_root(environment, f"rm -f {HOME}/pid && chown -R {user} {HOME}")

    @override
    def populate_context_post_run(self, context: AgentContext) -> None:
        events = read_events(self.logs_dir / EVENTS)
        total = add_up([event for event in events if event["type"] == "usage"])
        context.n_input_tokens = total.prompt_tokens
        context.n_cache_tokens = total.cached_tokens
        context.n_output_tokens = total.completion_tokens
        context.cost_usd = total.cost_usd

        if steps := to_steps(events):
            trajectory = atif.Trajectory(
                session_id=events[0].get("id"),
                agent=atif.Agent(
                    name=self.name(), version=self.version() or "unknown", model_name=self.model_name
                ),
                steps=steps,
                final_metrics=atif.FinalMetrics(
                    total_prompt_tokens=total.prompt_tokens,
                    total_cached_tokens=total.cached_tokens,
                    total_completion_tokens=total.completion_tokens,
                    total_cost_usd=total.cost_usd,
                    total_steps=len(steps),
                ),
            )
            (self.logs_dir / "trajectory.json").write_text(json.dumps(trajectory.to_json_dict()))


def model_settings(connection: auth.ResolvedModelConnection) -> dict[str, str]:
    """A provider that has the name of one of perch's presets gets that preset's habits."""
    url, api = connection.candidate_base_url, connection.model_api_format
    if not (connection.model_id and url and api):
        raise ValueError("perch: no server is known for that model; use PROVIDER/MODEL or --base-url")
    if api == ModelApiFormat.ANTHROPIC_MESSAGES:
        # Harbor leaves the version out of this API's address, and perch wants it.
        url = url.rstrip("/").removesuffix("/v1") + "/v1"
    provider = connection.provider or "custom"
    return {
        f"providers.{provider}.base_url": url,
        f"providers.{provider}.wire_api": WIRE_APIS[api],
        f"providers.{provider}.env_key": KEY_VARIABLE,
        "provider": provider,
        "model": connection.model_id,
    }


def read_events(log: Path) -> list[Event]:
    lines = log.read_bytes().splitlines() if log.exists() else []
    return [event for event in map(json_object, lines) if event and "type" in event]


def json_object(text: str | bytes) -> dict[str, Any] | None:
    """None for a line that was cut short, or for arguments that the model wrote as plain text."""
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def add_up(usages: list[Event]) -> atif.Metrics:
    def total(field: str) -> Any:
        """Unknown if any part is."""
        parts = [usage.get(field) for usage in usages]
        return sum(filter(None, parts)) if parts and None not in parts else None

    return atif.Metrics(
        prompt_tokens=total("input_tokens"),
        cached_tokens=total("cached_tokens"),
        completion_tokens=total("output_tokens"),
        cost_usd=total("cost_usd"),
    )


def to_steps(events: list[Event]) -> list[atif.Step]:
    """The main agent's part of the log, in Harbor's format for trajectories."""
    steps: list[atif.Step] = []
    callers: dict[str, atif.Step] = {}

    def add(event: Event, **fields: Any) -> atif.Step:
        time = datetime.fromtimestamp(event["time_ms"] / 1000, UTC).isoformat()
        steps.append(atif.Step(step_id=len(steps) + 1, timestamp=time, message=event["text"], **fields))
        return steps[-1]

    reply = None
    for event in events:
        if event.get("agent") is not None or event.get("errand"):
            continue
        match event["type"]:
            case "user_message":
                add(event, source="user")
            case "note":
                add(event, source="system")
            case "assistant":
                calls = [to_call(call) for call in event["calls"]]
                reasoning = event.get("reasoning") or None
                reply = add(event, source="agent", reasoning_content=reasoning, tool_calls=calls or None)
                callers.update((call.tool_call_id, reply) for call in calls)
            case "usage" if reply and not reply.metrics:
                reply.metrics = add_up([event])
            case "tool_result" if step := callers.get(event["call_id"]):
                step.observation = step.observation or atif.Observation(results=[])
                result = atif.ObservationResult(source_call_id=event["call_id"], content=event["text"])
                step.observation.results.append(result)
    return steps


def to_call(call: Event) -> atif.ToolCall:
    arguments = json_object(call["arguments"])
    return atif.ToolCall(
        tool_call_id=call["id"],
        function_name=call["name"],
        arguments={"input": call["arguments"]} if arguments is None else arguments,
    )
