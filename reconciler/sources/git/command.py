"""Runs Git through GitPython, with a deadline, no prompts, and credentials only in the environment."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from reconciler.errors import SourceError
from reconciler.sources.git.remote import Remote

_CONFIG = (
    ("core.hooksPath", os.devnull),
    # Nothing is ever pruned, so that a commit outlives the force-push that drops it.
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    # A pack appears whole or not at all; loose objects could show a commit before its files.
    ("fetch.unpackLimit", "1"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "60"),
)


class GitFailed(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class GitTimedOut(GitFailed):
    pass


class GitProcess:
    """A Git command in a session of its own: it has no terminal to prompt on, and its children end with it."""

    def __init__(self, git_dir: Path, arguments: Sequence[str], remote: Remote | None = None) -> None:
        try:
            from git import Git, GitCommandNotFound
        except ImportError:
            raise SourceError("git is not installed, or not on PATH") from None
        runner: Any = Git("/")
        try:
            # GitPython's own timeout needs `ps`, which slim images lack. Its handle ends the process when dropped.
            self._handle = runner.execute(
                [runner.GIT_PYTHON_GIT_EXECUTABLE, *arguments],
                as_process=True,
                istream=subprocess.PIPE,
                env=_environment(git_dir, remote),
                start_new_session=True,
            )
        except GitCommandNotFound:
            raise SourceError("git is not installed, or not on PATH") from None
        self.popen: subprocess.Popen[bytes] = self._handle.proc

    def end(self) -> None:
        if self.popen.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.popen.pid, signal.SIGKILL)
            self.popen.wait()
        for pipe in (self.popen.stdin, self.popen.stdout, self.popen.stderr):
            if pipe:
                with suppress(OSError):
                    pipe.close()


def run_git(git_dir: Path, *arguments: str, timeout: float, remote: Remote | None = None) -> bytes:
    process = GitProcess(git_dir, arguments, remote)
    try:
        output, errors = process.popen.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        raise GitTimedOut(f"git {arguments[0]} did not finish in {timeout:g}s") from None
    finally:
        process.end()
    if status := process.popen.returncode:
        message = " ".join(errors.decode(errors="replace").split()) or f"git {arguments[0]} ended with status {status}"
        raise GitFailed(remote.without_secrets(message) if remote else message, status)
    return output


def _environment(git_dir: Path, remote: Remote | None) -> dict[str, str]:
    environment = {
        "GIT_DIR": str(git_dir),
        "GIT_ALLOW_PROTOCOL": "file" if remote and remote.local_path else "https:http:ssh:git",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_ASKPASS": "",
        "SSH_ASKPASS_REQUIRE": "never",
        "GIT_NO_REPLACE_OBJECTS": "1",
        **(remote.secrets if remote else {}),
    }
    inherited = os.environ.get("GIT_CONFIG_COUNT", "")
    index = int(inherited) if inherited.isdecimal() else 0
    for key, value in (*_CONFIG, *(remote.config if remote else ())):
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        index += 1
    return environment | {"GIT_CONFIG_COUNT": str(index)}
