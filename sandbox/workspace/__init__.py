"""A folder whose changes are staged, shown to the gate, committed atomically and undone.

The way of one change:

    staging      a draft takes what the action wrote
    comparison   against the real folder, with `vetting`, it becomes a `record`
    changes      the gate sees that as entries, and a person as a diff
    journals     under their lock, `swap` renames it in, and later back out

`files` holds the file tools, of `reading`, `writing` and `paths`. `survey` tells guards what a
change would lose, from `built`, `git`, `survival`, `tables` and `probes`.
"""

from kraal.sandbox.workspace.files import file_tools
from kraal.sandbox.workspace.journals import Usage
from kraal.sandbox.workspace.staging import Draft
from kraal.sandbox.workspace.workspace import Workspace, WorkspaceStager

__all__ = ["Draft", "Usage", "Workspace", "WorkspaceStager", "file_tools"]
