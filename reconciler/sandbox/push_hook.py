"""The demo repository's post-commit hook. It tells the webhook of each commit, as a Git host would."""

import http.client
import json
import shlex
import sys
from pathlib import Path

from reconciler.sandbox.ports import LOOPBACK


def install_hook(repo: Path, webhook_port: int) -> None:
    hook = repo / ".git" / "hooks" / "post-commit"
    hook.parent.mkdir(exist_ok=True)
    command = shlex.join([sys.executable, "-m", __name__, str(webhook_port), repo.as_uri()])
    hook.write_text(f'#!/bin/sh\nexec {command} "$(git rev-parse --symbolic-full-name HEAD)"\n')
    hook.chmod(0o700)


def announce(webhook_port: int, repo_url: str, ref: str) -> None:
    body = json.dumps({"ref": ref, "repository": {"html_url": repo_url}})
    connection = http.client.HTTPConnection(LOOPBACK, webhook_port, timeout=10)
    try:
        connection.request("POST", "/api/webhook", body, {"X-GitHub-Event": "push"})
        problem = "" if (reply := connection.getresponse()).status < 300 else f"HTTP {reply.status}"
    except (OSError, http.client.HTTPException) as error:
        problem = str(error)
    if problem:
        print(f"The webhook did not take this commit ({problem}). The next poll will find it.", file=sys.stderr)


if __name__ == "__main__":
    announce(int(sys.argv[1]), sys.argv[2], sys.argv[3])
