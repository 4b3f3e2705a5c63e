"""Keeps credentials in URLs, and terminal control codes, out of text that others will read."""

import re

_USERINFO = re.compile(r"(?<=://)[^/\s]*@")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def redact(text: str) -> str:
    """Drop the `user:password@` of every URL. A token may stand in the user's place, so only `git@` stays."""
    return _USERINFO.sub(lambda match: match[0] if match[0] == "git@" else "", text)


def safe_message(text: str, limit: int = 2000) -> str:
    """Text from Git, a tool or a server, made fit for a status, a log or a terminal."""
    text = _CONTROL.sub("?", redact(text))
    return text if len(text) <= limit else text[: limit - 3] + "..."
