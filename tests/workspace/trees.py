"""Builds, reads and changes real trees, with none of the product's code."""

import os
import shutil
import stat
import subprocess
from contextlib import contextmanager

from kraal.runtime.manifest import Output
from kraal.sandbox.workspace import file_tools


def build(root, files):
    """Text is a file, None a folder, and a tuple of one name a link."""
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.mkdir(exist_ok=True)
        elif isinstance(content, tuple):
            path.symlink_to(content[0])
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


@contextmanager
def _readable(path, mode):
    access = os.R_OK | (os.X_OK if stat.S_ISDIR(mode) else 0)
    if os.access(path, access):
        yield
    else:
        os.chmod(path, mode | 0o500)
        yield
        os.chmod(path, mode)


def snapshot(root, exact=False):
    """Each path's mode and content. With `exact`, its owner and a file's mtime too."""
    tree = {}

    def enter(folder):
        for name in os.listdir(f"{root}/{folder}"):
            path = f"{root}/{folder}{name}"
            found = os.lstat(path)
            content, mode = None, found.st_mode
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with _readable(path, mode), open(path, "rb") as file:
                    content = file.read()
            elif stat.S_ISDIR(mode):
                with _readable(path, mode):
                    enter(f"{folder}{name}/")
            more = (found.st_uid, found.st_gid, stat.S_ISREG(mode) and found.st_mtime_ns)
            tree[folder + name] = (mode, content, *(more if exact else ()))

    enter("")
    return tree


def recreate(root, tree):
    """Make the paths of a snapshot."""
    os.makedirs(root, exist_ok=True)
    for name, (mode, content) in sorted(tree.items()):
        path = f"{root}/{name}"
        if stat.S_ISDIR(mode):
            os.mkdir(path)
        elif stat.S_ISLNK(mode):
            os.symlink(content, path)
        elif stat.S_ISREG(mode):
            with open(path, "wb") as file:
                file.write(content)
        else:
            os.mknod(path, mode)
    for name, (mode, _) in sorted(tree.items(), reverse=True):
        if not stat.S_ISLNK(mode):
            os.chmod(f"{root}/{name}", mode)


def erase(root):
    subprocess.run(["chmod", "-R", "u+rwx", root], check=True)
    shutil.rmtree(root)


def finish(draft, before, after, **options):
    """Hand over the difference between two snapshots, as a sandbox does."""
    changed = {name for name in after if before.get(name) != after[name]}
    needed = set(changed)
    for name in changed:
        while name := os.path.dirname(name):
            needed.add(name)
    recreate(draft.upper, {name: after[name] for name in needed})
    deleted = [name for name in before if name not in after]
    return draft.finish("ok", deleted=deleted, existed=changed & set(before), **options)


def stage(workspace, command, meanwhile=lambda: None, **options):
    """Run a shell command on a copy of the workspace, and stage what it changed."""
    before = snapshot(workspace.root)
    draft = workspace.draft()
    copy = draft.upper.with_name("copy")
    recreate(copy, before)
    subprocess.run(["sh", "-ec", command], cwd=copy, check=True)
    meanwhile()
    return finish(draft, before, snapshot(copy), **options)


def commit(workspace, command):
    staged = stage(workspace, command)
    staged.commit()
    return staged.receipt


def entries(change):
    return sorted((entry.path, entry.op, entry.kind) for entry in change.entries)


class Tools:
    """Calls the file tools as the gate does, and allows everything."""

    def __init__(self, workspace):
        self.by_name = {tool.name: tool for tool in file_tools(workspace, Output())}

    def stage(self, name, *args, **keywords):
        return self.by_name[name].stager.stage(self._arguments(name, args, keywords))

    def __getattr__(self, name):
        def call(*args, **keywords):
            if not self.by_name[name].stager:
                return self.by_name[name].run(**self._arguments(name, args, keywords))
            staged = self.stage(name, *args, **keywords)
            staged.commit()
            return staged

        return call

    def _arguments(self, name, args, keywords):
        tool = self.by_name[name]
        return tool.validate(dict(zip(tool.parameters, args, strict=False)) | keywords)
