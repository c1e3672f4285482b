"""API keys: which of them a server may be sent, and how they stay out of files and messages."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from rankgate.errors import RankgateError

VENDORS = {
    "api.cohere.com": "CO_API_KEY",
    "openrouter.ai": "OPENROUTER_API_KEY",
    "api.zeroentropy.dev": "ZEROENTROPY_API_KEY",
    "api.jina.ai": "JINA_API_KEY",
    "api.voyageai.com": "VOYAGE_API_KEY",
    "ai.mongodb.com": "VOYAGE_API_KEY",
    "api.typesafe.ai": "TYPESAFE_API_KEY",
    "api.openai.com": "OPENAI_API_KEY",
    "api.deepseek.com": "DEEPSEEK_API_KEY",
    "ai.api.nvidia.com": "NVIDIA_API_KEY",
    "api.pinecone.io": None,
}
"""Hosts whose models no deploy of the user's can change, each with the variable of its bearer token."""

VARIABLE = re.compile(r"\$(\{)?(?P<name>[A-Z_][A-Z0-9_]*)(?(1)\}|\b)")
"""Matches `$MY_API_KEY` and `${MY_API_KEY}`."""
_SECRET_HEADER = re.compile(r"(?i)auth|key|token|secret|password|cookie")
_SECRET_FIELD = re.compile(r"(?i)(api[-_]?)?key|((access|auth|api)[-_]?)?token|secret|password")


def is_vendor(url: str) -> bool:
    return urlsplit(url).hostname in VENDORS


def headers_for(url: str, named: str | None, headers: Mapping[str, str]) -> dict[str, str]:
    """Return the headers to send, with variables in place of keys.

    A vendor's key goes to that vendor's host only, unless the scorer's file names the variable itself.
    """
    parts = urlsplit(url)
    variable = named
    if not variable and parts.scheme == "https":
        variable = VENDORS.get(parts.hostname or "")
    default = {"authorization": f"Bearer ${variable}"} if variable else {}
    return default | {name.lower(): value for name, value in headers.items()}


def variables_in(headers: Mapping[str, str]) -> list[str]:
    """Return the names of the environment variables that the headers use."""
    names = set()
    for value in headers.values():
        for found in VARIABLE.finditer(value):
            names.add(found["name"])
    return sorted(names)


class Keys:
    """The keys that some headers name by their variables, read from the environment."""

    def __init__(self, headers: Mapping[str, str], scorer: str) -> None:
        self._keys = {variable: read_key(variable, scorer) for variable in variables_in(headers)}
        self.variables = list(self._keys)
        # One key may start with another, and must still be hidden whole.
        longest_first = sorted(self._keys.values(), key=len, reverse=True)
        self._any_key = re.compile("|".join(_key_pattern(key) for key in longest_first))

    def reveal(self, headers: Mapping[str, str]) -> dict[str, str]:
        """Return the headers with each variable replaced by its key."""
        revealed = {}
        for name, value in headers.items():
            revealed[name] = VARIABLE.sub(lambda found: self._keys[found["name"]], value)
        return revealed

    def hide(self, text: str) -> str:
        """Return the text with each key replaced by "[key]"."""
        if not self._keys:
            return text
        return self._any_key.sub("[key]", text)


def _key_pattern(key: str) -> str:
    """Return a regex for the key. A server that repeats it may escape its punctuation, for JSON or for a URL."""
    pattern = ""
    for character in key:
        if character.isalnum():
            pattern += character
        else:
            as_itself = rf"\\?{re.escape(character)}"  # / or \/
            as_its_code = rf"(?i:(?:\\u00|%){ord(character):02x})"  # \u002f or %2F
            pattern += f"(?:{as_itself}|{as_its_code})"
    return pattern


def read_key(variable: str, scorer: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key:
        remedy = f"Set {variable}. To run without a key, record its scores (`recorded: true`)."
        raise RankgateError(f"scorer '{scorer}' has no API key", remedy)
    if not re.fullmatch(r"[!-~]+", key):
        raise RankgateError(f"{variable} holds characters that no key has", "Copy the key again.")
    return key


def valid_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError("give the name of an environment variable, in capitals; never the key itself")
    return name


def valid_headers(headers: Any) -> Any:
    """Check the headers before pydantic looks at them, because its messages quote what they found."""
    if not isinstance(headers, dict) or not all(re.fullmatch(r"(?a)[\w-]+", str(name)) for name in headers):
        raise ValueError("write each on a line of its own, like Api-Key: $MY_API_KEY")
    for name, value in headers.items():
        if not isinstance(value, str) or not re.fullmatch(r"[!-~]([ -~]*[!-~])?", value):
            raise ValueError(f"{name} needs one line of ASCII text")
        if _SECRET_HEADER.search(name) and not VARIABLE.search(value):
            raise ValueError(f"{name} takes a variable in capitals, like $MY_API_KEY; never the key itself")
    return headers


def valid_args(args: dict[str, Any]) -> dict[str, Any]:
    if any(_SECRET_FIELD.fullmatch(name) for name in args):
        raise ValueError("they are stored with baselines, so they may hold no credentials; use headers")
    return args


def valid_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("give the whole endpoint, like http://localhost:8080/rerank")
    if "@" in parts.netloc or re.search(r"(?i)(key|token|secret|password)=", parts.query):
        raise ValueError("the URL is stored with baselines, so it may hold no credentials; use headers")
    return url
