"""The remote engine: an OPA server, reached through opa-python-client."""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from opa_client import errors
from opa_client.opa import OpaClient

from kraal.policies.program import PACKAGE_LINE, digest, roots
from kraal.runtime.errors import PolicyError

TOKEN = "KRAAL_OPA_TOKEN"
TIMEOUT = 10


class Server:
    """Unless the server has loaded this very policy as a bundle, it is uploaded.

    Each version gets a root of its own, so that sessions of several versions can share a server.
    """

    def __init__(self, url: str, modules: dict[str, str]) -> None:
        self._client, self._url = _connect(url)
        self._modules = modules
        self._root = ""
        self._installing = threading.Lock()
        self._install()

    def evaluate(self, facts: bytes) -> Any:
        """The value of the entry point, or `None` if it is undefined."""
        return self._query(f"{self._root}kraal.main", "verdict", json.loads(facts))

    def confirm(self, facts: bytes, agrees: Callable[[Any], bool]) -> None:
        """Anyone can rewrite a default OPA server, so its answer is checked, never just taken."""
        if (result := self.evaluate(facts)) and agrees(result):
            return
        self._install()  # A server that restarts forgets what was uploaded.
        if not ((result := self.evaluate(facts)) and agrees(result)):
            raise PolicyError(
                f"The OPA server at {self._url} does not decide as this policy does. Someone has "
                "changed its rules: restart it, with authentication."
            )

    def _query(self, package: str, rule: str, document: Any) -> Any:
        with self._reporting():
            # An undefined rule comes back as an empty reply.
            return self._client.query_rule(document, package, rule).get("result")

    def _install(self) -> None:
        version = digest(self._modules)
        with self._installing:
            if self._query("kraal.bundle", "digest", {}) == version:
                self._root = ""
                return
            root = f"kraal_{version[:16]}"
            waiting = _under(root, self._modules)
            # The server compiles each module as it comes, so some must wait for others.
            while waiting:
                refusals = {name: self._put(name, text) for name, text in waiting.items()}
                if all(refusals.values()):
                    raise PolicyError(
                        f"The OPA server at {self._url} refuses the policy "
                        f"({refusals.popitem()[1]}). Check {TOKEN}, or start the server on the "
                        "bundle from `kraal policy build`."
                    )
                waiting = {name: text for name, text in waiting.items() if refusals[name]}
            self._root = f"{root}."

    def _put(self, name: str, text: str) -> str | None:
        """Gives the reason if the server refuses the module."""
        with self._reporting():
            try:
                # By default the client would rewrite a module that the server refuses.
                self._client.update_policy_from_string(text, name, rego_compat=False)
            except errors.RegoParseError as error:
                return str(error).strip("()")
        return None

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise PolicyError(
                f"The OPA server at {self._url} gave no decision ({error}). Check that it is "
                f"running, and that {TOKEN} is set if it needs a token."
            ) from error


def _connect(url: str) -> tuple[Any, str]:
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise ValueError
    except (ValueError, KeyError):
        raise PolicyError(
            "An OPA server's address is a URL such as http://localhost:8181. "
            f"A token goes in {TOKEN}."
        ) from None
    client = OpaClient(
        host=f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname,
        port=port,
        version=f"{parts.path}/v1".replace("//", "/").lstrip("/"),
        ssl=parts.scheme == "https",
        token=os.environ.get(TOKEN),
        retries=0,
        timeout=TIMEOUT,
    )
    # The facts hold private values. They go to this server, not to a proxy or a redirect.
    client._session.trust_env = False
    client._session.max_redirects = 0
    client._session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or True
    return client, url


def _under(root: str, modules: dict[str, str]) -> dict[str, str]:
    """The modules by new ids, with their packages and all paths to them moved under a root."""
    tops = "|".join(roots(modules))
    path = re.compile(rf'(?<![\w."/-])data(?=(?:\.|\[")(?:{tops})\b)')
    return {
        f"{root}/{i}": path.sub(
            f"data.{root}", PACKAGE_LINE.sub(f"package {root}.", modules[name], 1)
        )
        for i, name in enumerate(sorted(modules))
    }
