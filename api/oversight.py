"""Gathers a policy's guards from its `guards.yaml`, the caller's objects and the defaults."""

from __future__ import annotations

import inspect
import posixpath
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kraal.guards import WORKSPACE_DEFAULTS
from kraal.policies.loading import GUARDS
from kraal.policies.manifest import layers
from kraal.runtime.actions import Action, Reason, Verdict
from kraal.runtime.errors import PolicyError, UsageError
from kraal.runtime.extraction import Extraction
from kraal.runtime.ledger import Ledger
from kraal.runtime.oversight import (
    Context,
    Guard,
    Meter,
    Model,
    Monitor,
    Oversight,
    Selector,
    report_usage,
)
from kraal.runtime.session import Setup
from kraal.runtime.text import one_line
from kraal.runtime.threads import wait

if TYPE_CHECKING:
    from kraal.guards.loading import GuardsFile
    from kraal.policies.policy import RegoPolicy

# One policy may serve agents with and without a workspace, so these may always be named.
WORKSPACE_TOOLS = (
    *("shell", "python", "read_file", "list_files", "search"),
    *("write_file", "edit_file", "delete_file", "move_file"),
)


class Guards:
    """All the guards, monitors and selectors of one policy."""

    def __init__(
        self, policy: RegoPolicy, given: Iterable[object] = (), *, workspace: bool = False
    ) -> None:
        self._policy, self._given = policy, list(given)
        self._files: list[GuardsFile] = []
        self._parts: list[object] = []
        if GUARDS in policy.files or self._given or (workspace and WORKSPACE_DEFAULTS):
            self._load(WORKSPACE_DEFAULTS if workspace else ())

    def sources(self) -> list[Path]:
        """The files of the users' own guards, which an agent must not change unasked."""
        if not self._parts:
            return []
        from kraal.guards.loading import within

        return [path for part in self._parts for inner in within(part) for path in _sources(inner)]

    def oversight(self, tools: Mapping[str, Sequence[str]]) -> Oversight:
        """`tools` gives the parameters of each. Raises if a guard misnames any."""
        if not self._parts:
            return Oversight()
        from kraal.guards.loading import misnamed, within

        known = dict.fromkeys([*self._policy.manifest.tools, *WORKSPACE_TOOLS]) | dict(tools)
        for file in self._files:
            file.check_names(known)
        for part in (inner for given in self._given for inner in within(given)):
            for _, problem in misnamed(part, known):
                raise UsageError(one_line(f"{type(part).__name__}: {problem}"))
        selectors = [part for part in self._parts if isinstance(part, Selector)]
        return Oversight(
            tuple(part for part in self._parts if isinstance(part, Guard)),
            tuple(sorted(selectors, key=lambda selector: getattr(selector, "order", 0))),
            as_model,
        )

    def _load(self, defaults: Sequence[str]) -> None:
        from kraal.guards.loading import NO_GUARD, GuardsFile, find, is_guard

        policy, named, parts = self._policy, set(), []
        # Last on the path, so that nothing there displaces an installed module.
        folders = [path for path in policy.paths if any(path.glob("*.py"))]
        sys.path += [folder for folder in map(str, folders) if folder not in sys.path]
        for name in _file_names(policy):
            file = GuardsFile(policy.files[name], policy.origin + name, folders)
            self._files.append(file)
            parts += [part for kind in file.kinds if kind not in named for part in file.build(kind)]
            named.update(file.kinds)
        for part in self._given:
            if isinstance(part, type):
                raise UsageError(f"`guards` takes instances. Write {part.__name__}().")
            if not is_guard(part):
                raise UsageError(f"{part!r} {NO_GUARD}")
        parts += self._given
        for cls in (find(kind) for kind in defaults if kind not in named):
            if not any(isinstance(part, cls) for part in parts):
                parts.append(cls())
        self._parts = list(map(_attached, parts))
        accounts = Counter(getattr(part, "account", None) for part in parts if _is_built_in(part))
        for account in (name for name, count in accounts.items() if name and count > 1):
            raise PolicyError(f"Two guards keep {account}. Remove one, or give a budget a `name`.")


def check_guards(policy: RegoPolicy, tools: Mapping[str, Sequence[str]] | None = None) -> Oversight:
    """Raises `PolicyError` for a mistake in `guards.yaml`. It imports the guards that are named."""
    return Guards(policy).oversight(tools or {})


def guards_of_kind(policy: RegoPolicy, kind: str) -> list[object]:
    """Builds no other kind, so the policy's own modules need not be at hand."""
    from kraal.guards.loading import GuardsFile

    files = (GuardsFile(policy.files[name], name, ()) for name in _file_names(policy))
    return next((file.build(kind) for file in files if kind in file.kinds), [])


@dataclass(frozen=True, slots=True)
class Unavailable:
    """Stands in for an old session's guards that no longer load, so that it can still be undone."""

    why: str

    def oversight(self, tools: object) -> Oversight:
        return Oversight((self,))

    def check(self, action: Action, context: Context) -> Verdict:
        return Verdict("deny", (Reason("error", f"The session's guards do not load. {self.why}"),))


def metered(setup: Setup, meter: Meter, ledger: Ledger) -> Setup:
    """The setup of one session, in which the meter counts the extractor and the guards' models."""

    def ask(model: Callable[[Any], Any], question: Any) -> Any:
        prompt = question.messages if isinstance(question, Extraction) else question
        return meter.metered(lambda: wait(model(question)), prompt, ledger, setup.enforce)

    make = setup.oversight.model
    return replace(
        setup,
        extractor=setup.extractor and partial(ask, setup.extractor),
        oversight=setup.oversight._replace(model=lambda model: partial(ask, make(model))),
    )


def as_model(model: Any) -> Model:
    chat = _chat_model(model) if isinstance(model, str) else model
    if not hasattr(chat, "invoke"):
        return chat  # type: ignore[no-any-return]
    # With no callbacks, a rationale reaches none of the agent's streams.
    config = {"callbacks": [], "tags": ["nostream"]}
    return lambda messages: text_of(chat.invoke(messages, config))


def text_of(reply: Any) -> str:
    """Of a LangChain model's message, whose tokens are reported."""
    report_usage((getattr(reply, "usage_metadata", None) or {}).get("total_tokens"))
    return str(reply.text)


@cache
def _chat_model(name: str) -> Any:
    from langchain.chat_models import init_chat_model

    try:
        return init_chat_model(name)
    except Exception as error:
        raise UsageError(f"The model {name} of a guard cannot be used: {error}") from error


def _file_names(policy: RegoPolicy) -> list[str]:
    """The policy's own first. A kind that it names replaces the one that it would inherit."""
    if GUARDS not in policy.files:
        return []
    bases = [layer.base for layer in layers(policy.files, policy.origin) if layer.base]
    names = [GUARDS, *(posixpath.normpath(f"{base}/{GUARDS}") for base in bases)]
    return [name for name in names if name in policy.files]


def _is_built_in(part: object) -> bool:
    return type(part).__module__.startswith("kraal.")


def _attached(part: Any) -> object:
    if isinstance(part, Monitor) and not isinstance(part, Guard | Selector):
        from kraal.guards.monitors import Watch

        return Watch(monitor=(part,))
    return part


def _sources(part: Any) -> Iterator[Path]:
    """Of its class and that class's bases, and of the functions that it was given."""
    for item in [*type(part).__mro__, *_functions([part, getattr(part, "__dict__", {})])]:
        with suppress(TypeError, OSError):  # It is built in, or was typed at a prompt.
            if not (item.__module__ or "").startswith(("kraal.", "pydantic.")):
                yield Path(inspect.getfile(item)).resolve()


def _functions(value: Any, depth: int = 6) -> Iterator[Any]:
    if inspect.isroutine(value := getattr(value, "function", value)):
        yield inspect.unwrap(value)
    elif depth and isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _functions(inner, depth - 1)
