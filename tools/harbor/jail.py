"""The check's stand-in for Docker: a scratch root with a read-only /usr, and no CA certificates."""

import asyncio
import shutil
from asyncio.subprocess import DEVNULL, PIPE
from pathlib import Path
from typing import Any, override

from harbor.environments.base import BaseEnvironment, ExecResult

BOOT = """\
cd "$1"
mkdir -p usr etc proc dev root installed-agent
mkdir -p -m 1777 tmp app logs/agent logs/verifier logs/artifacts
printf '%s\\n' root:x:0:0::/root:/bin/bash nobody:x:65534:65534::/tmp:/bin/bash >etc/passwd
mount --bind -o ro /usr usr
for name in bin lib lib64 sbin; do ln -s usr/$name $name; done
for name in null random urandom; do touch dev/$name; mount --bind /dev/$name dev/$name; done
mount -t proc proc proc
echo ready
exec chroot . env -i sleep infinity
"""


class Jail(BaseEnvironment):
    def __init__(self, *args: Any, scratch: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.root = Path(scratch, "roots", self.session_id)
        self.commands = Path(scratch, "commands")

    @staticmethod
    @override
    def type() -> str:
        return "jail"

    @override
    def _validate_definition(self) -> None:
        pass

    @override
    async def start(self, force_build: bool) -> None:
        self.root.mkdir(parents=True)
        unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
        self.first = await asyncio.create_subprocess_exec(
            *unshare, "sh", "-ec", BOOT, "sh", self.root, stdout=PIPE
        )
        if not self.first.stdout or await self.first.stdout.readline() != b"ready\n":
            raise RuntimeError("can't make the jail")

    @override
    async def stop(self, delete: bool) -> None:
        self.first.kill()
        await self.first.wait()

    @override
    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        """As with Docker, variables are on the command line, and a command outlives a cancelled wait."""
        spaces = f"/proc/{self.first.pid}/ns"
        user = self._resolve_user(user)
        words = ["nsenter", f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children", "chroot"]
        words += [] if user in (None, "root") else [f"--userspec={user}"]
        words += [str(self.root), "env", "-i", "-C", cwd or "/app", "PATH=/usr/bin", "HOME=/tmp"]
        words += [f"{name}={value}" for name, value in (self._merge_env(env) or {}).items()]
        words += ["bash", "-c", command]
        with self.commands.open("a") as log:
            print(words, file=log)
        process = await asyncio.create_subprocess_exec(*words, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
        stdout, stderr = await asyncio.wait_for(process.communicate(), timeout_sec)
        return ExecResult(stdout=stdout.decode(), stderr=stderr.decode(), return_code=await process.wait())

    def outside(self, path: str) -> Path:
        return self.root / path.lstrip("/")

    @override
    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        shutil.copy(source_path, self.outside(target_path))

    @override
    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        shutil.copytree(source_dir, self.outside(target_dir), dirs_exist_ok=True)

    @override
    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        shutil.copy(self.outside(source_path), target_path)

    @override
    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        shutil.copytree(self.outside(source_dir), target_dir, dirs_exist_ok=True)
