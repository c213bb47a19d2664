"""A folder whose changes are staged, shown to the gate, committed atomically and undone."""

from kraal.sandbox.workspace.files import file_tools
from kraal.sandbox.workspace.journals import Usage
from kraal.sandbox.workspace.staging import Draft
from kraal.sandbox.workspace.workspace import Workspace, WorkspaceStager

__all__ = ["Draft", "Usage", "Workspace", "WorkspaceStager", "file_tools"]
