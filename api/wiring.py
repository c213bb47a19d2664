"""Puts the layers together with their defaults."""

from __future__ import annotations

import copy
import inspect
import os
import secrets
import sys
import warnings
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self, get_args, runtime_checkable

from kraal.frameworks import as_tool
from kraal.oversight import Guards, Unavailable, metered
from kraal.policies import cache_folder, check_fields, check_tools, load_policy, policy_from_files
from kraal.runtime.actions import Mode, Protected
from kraal.runtime.approvals import Answer, Approver, Request
from kraal.runtime.errors import PolicyError, UsageError
from kraal.runtime.extraction import Extractor
from kraal.runtime.flows import Resolver, check_resolvers
from kraal.runtime.oversight import Guard, Meter, Monitor, Oversight, Selector
from kraal.runtime.plan.host import Limits
from kraal.runtime.protocols import Policy
from kraal.runtime.session import Session, Setup
from kraal.runtime.store import Store, policy_digest
from kraal.runtime.tools import Tool, plan_name

if TYPE_CHECKING:
    from kraal.policies.policy import RegoPolicy
    from kraal.sandbox import Sandbox
    from kraal.sandbox.workspace import Workspace

# An open session only saves replaying its plans, so forgetting one loses nothing.
OPEN_SESSIONS = 2048
_RESERVED = ("extract", "reveal", "run_plan")


@runtime_checkable
class Pinnable(Protocol):
    """A tool that someone else describes, who may describe it differently tomorrow."""

    def pinned(self, store: Store) -> Tool | None:
        """As it was first seen or last accepted, or `None` if it is a new one that waits."""


class Kraal:
    """Tools, a policy and a store. Close it, or use it as a context manager."""

    def __init__(
        self,
        tools: Iterable[Any] = (),
        policy: str | os.PathLike[str] | None = None,
        workspace: str | os.PathLike[str] | None = None,
        state: str | os.PathLike[str] | None = None,
        approver: Approver | None = None,
        *,
        mode: Mode = "plan",
        enforce: bool = True,
        extractor: Extractor | None = None,
        resolvers: Mapping[str, Resolver] | None = None,
        guards: Iterable[Guard | Monitor | Selector] = (),
        sandbox: Sandbox | None = None,
        opa: str | None = None,
        limits: Limits | None = None,
        journal: Mapping[str, Any] | None = None,
        sources: Iterable[str | os.PathLike[str]] = (),
    ) -> None:
        """`sources` are more files that the host runs or obeys, so that a change to one asks."""
        if mode not in get_args(Mode):
            raise UsageError(f"`mode` is 'plan' or 'track', not {mode!r}.")
        if not isinstance(enforce, bool):
            raise UsageError(f"`enforce` is True or False, not {enforce!r}.")
        if not enforce:
            warnings.warn(
                "Kraal is NOT ENFORCING: every call runs, and verdicts are only recorded.",
                RuntimeWarning,
                stacklevel=2,
            )
        self.mode, self.enforce = mode, enforce
        self._approver, self._extractor, self._resolvers = approver, extractor, resolvers or {}
        self._given, self._limits, self._opa = tuple(guards), limits or Limits(), opa
        self._root = None if workspace is None else Path(workspace).expanduser().resolve()
        self._sandbox, self._journal = sandbox, journal or {}
        self._sources = [Path(path).expanduser().resolve() for path in sources]
        self._started: list[Sandbox] = []
        self.policy = load_policy(None if policy is None else Path(policy), server=opa)
        self._staged = workspace is not None
        self._guards = Guards(self.policy, self._given, workspace=self._staged)
        self.store = Store(state)
        self._digest = policy_digest(self.policy.files)
        try:
            self._use(self._adopt(tools))
        except BaseException:
            self.close()
            raise

    @property
    def tools(self) -> Mapping[str, Tool]:
        return self._setup(self._digest).tools

    @property
    def oversight(self) -> Oversight:
        return self._setup(self._digest).oversight

    def with_tools(self, tools: Iterable[Any], extractor: Extractor | None = None) -> Kraal:
        """The same store, policy and sandbox with more tools, for a host that learns them late.

        `extractor` is used if this Kraal has none.
        """
        other = copy.copy(self)
        other._extractor = self._extractor or extractor
        other._use([*self._supplied, *self._adopt(tools)])
        return other

    def session(self, id: str | None = None) -> Session:
        """Start a session, or open the one with this id under the policy that it started with."""
        return self._open(secrets.token_hex(6) if id is None else id)

    def waiting(self) -> list[Request]:
        """The requests for approval of all sessions, oldest first."""
        return self.store.approvals.waiting()

    def answer(self, request: str, reply: bool | Answer) -> None:
        self.store.approvals.answer(request, reply)

    def close(self) -> None:
        for sandbox in self._started:
            sandbox.close()
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        self.close()

    def _adopt(self, tools: Iterable[Any]) -> list[Tool]:
        found = (
            t.pinned(self.store) if isinstance(t, Pinnable) else t for t in map(as_tool, tools)
        )
        return [tool for tool in found if tool]

    def _use(self, tools: list[Tool]) -> None:
        self._supplied = tools
        if not self._staged and any(tool.stager for tool in tools):  # A database counts as one.
            self._staged, self._guards = True, Guards(self.policy, self._given, workspace=True)
        self.workspace = self._open_workspace(self._guards.sources())
        self._setup = lru_cache(maxsize=16)(self._build)
        self._open = lru_cache(maxsize=OPEN_SESSIONS)(self._open_session)
        self._setup(self._digest)  # A mistake in the policy is reported now, not at the first call.

    def _open_session(self, id: str) -> Session:
        info = self.store.open(
            id,
            self.policy.files,
            self._digest,
            mode=self.mode,
            workspace=str(self._root) if self._root else None,
            enforce=self.enforce,
        )
        setup = self._setup(info.policy)
        for selector in setup.oversight.selectors:
            if isinstance(selector, Meter):
                setup = metered(setup, selector, self.store.ledger(id))
        return Session(self.store, info, setup)

    def _build(self, digest: str) -> Setup:
        if digest == self._digest:
            return self._assemble(self.policy, self._guards, self.workspace)
        policy = policy_from_files(self.store.policy_files(digest), server=self._opa)
        try:
            guards = Guards(policy, self._given, workspace=self._staged)
            sources = [*self._guards.sources(), *guards.sources()]
            return self._assemble(policy, guards, self._open_workspace(sources))
        except PolicyError as error:
            return self._assemble(policy, Unavailable(str(error)), self.workspace)

    def _assemble(
        self, policy: RegoPolicy, guards: Guards | Unavailable, workspace: Workspace | None
    ) -> Setup:
        tools = self._tools(policy, workspace)
        parameters = {name: tool.parameters for name, tool in tools.items()}
        check_tools(policy, parameters)
        check_fields(policy, tools)
        check_resolvers(policy.manifest, tools, self._resolvers)
        return Setup(
            policy=policy,
            tools=tools,
            oversight=guards.oversight(parameters),
            workspace=workspace.scope if workspace else None,
            resolvers=self._resolvers,
            approver=self._approver,
            extractor=self._extractor,
            limits=self._limits,
            enforce=self.enforce,
        )

    def _tools(self, policy: Policy, workspace: Workspace | None) -> dict[str, Tool]:
        manifest, tools = policy.manifest, []
        for tool in self._supplied:
            spec = manifest.tools.get(tool.name)
            if spec and spec.sandbox:
                from kraal.sandbox import sandboxed

                tool = sandboxed(tool, spec, self._get_sandbox(), workspace)
            tools.append(tool)
        if workspace:
            from kraal.sandbox import code_tools
            from kraal.sandbox.workspace import file_tools

            output = manifest.workspace
            tools += code_tools(self._get_sandbox(), workspace, output, manifest.tools)
            tools += file_tools(workspace, output)
        named: dict[str, Tool] = {}
        for tool in tools:
            if plan_name(tool.name) in named or tool.name in _RESERVED:
                raise UsageError(
                    f"The name {tool.name} is taken, by another tool or by one of Kraal's own. "
                    "Rename the tool."
                )
            named[plan_name(tool.name)] = tool
        return {tool.name: tool for tool in tools}

    def _get_sandbox(self) -> Sandbox:
        if self._sandbox is None and not self._started:
            from kraal.sandbox import Sandbox

            self._started.append(Sandbox())
        return self._sandbox or self._started[0]

    def _open_workspace(self, guards: list[Path]) -> Workspace | None:
        if self._root is None:
            return None
        from kraal.sandbox.workspace import Workspace

        sources = [*_source_files(self._supplied), *guards, *self._sources]
        if (environment := Path(sys.prefix).resolve()).parent.is_relative_to(self._root):
            sources.append(environment)  # The host imports from it.
        protected: dict[Path, Protected] = dict.fromkeys(sources, "tools")
        for path in self.policy.paths:
            if self._root.is_relative_to(path):
                raise UsageError(
                    f"The workspace is within the policy at {path}, which no action may change. "
                    "Move the policy to a folder of its own, such as policy/."
                )
            protected[path] = "policy"
        protected[self.store.folder] = protected[cache_folder()] = "state"
        state = self.store.folder / "workspaces"
        return Workspace(
            self._root, state, protected=protected, sandbox=self._get_sandbox(), **self._journal
        )


def _source_files(tools: Iterable[Tool]) -> list[Path]:
    codes = (getattr(inspect.unwrap(tool.run), "__code__", None) for tool in tools if tool.run)
    return [Path(code.co_filename).resolve() for code in codes if code]
