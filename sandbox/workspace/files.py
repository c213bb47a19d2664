"""The file tools. They need no container, and their changes are staged like a command's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kraal.runtime.manifest import Output, ToolSpec
from kraal.runtime.protocols import Staged
from kraal.runtime.tools import Tool
from kraal.sandbox.workspace.reading import Readers
from kraal.sandbox.workspace.workspace import Workspace, WorkspaceStager
from kraal.sandbox.workspace.writing import Writers

# Each writer's arguments that outsiders may write: never a path.
_CONTENT = {
    "write_file": ("content",),
    "edit_file": ("old", "new"),
    "delete_file": (),
    "move_file": (),
}


def file_tools(workspace: Workspace, output: Output) -> list[Tool]:
    def writer(name: str) -> Tool:
        def stage(args: Mapping[str, Any]) -> Staged:
            with workspace.draft() as draft:
                call = Writers(workspace, str(draft.upper))
                with workspace.journals.locked(shared=True):
                    value = getattr(call, name)(**args)
                return draft.finish(value, deleted=call.deleted)

        described = Tool.from_function(getattr(Writers(workspace, ""), name))
        spec = ToolSpec(
            effect="write", output=output, untrusted_ok=_CONTENT[name], store=workspace.scope
        )
        return replace(described, run=None, spec=spec, stager=WorkspaceStager(workspace, stage))

    readers = Readers(workspace)
    reads = ToolSpec(effect="read", output=output, store=workspace.scope)
    return [
        *(
            replace(Tool.from_function(function), spec=reads)
            for function in (readers.read_file, readers.list_files, readers.search)
        ),
        *map(writer, _CONTENT),
    ]
