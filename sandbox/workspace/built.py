"""Tells caches and the output of builds from what people wrote, by name."""

from __future__ import annotations

import re

from kraal.sandbox.workspace.git import Git

_FOLDERS = re.compile(
    r"""__pycache__|node_modules|bower_components|site-packages|CMakeFiles|htmlcov|\.?venv
    |_?build|dist|target|cmake-build-.*|.*\.egg-info|\.eggs|\..*cache|\.(tox|nox|hypothesis|gradle
    |next|nuxt|turbo|svelte-kit|nyc_output|dart_tool|terraform|ipynb_checkpoints)""",
    re.VERBOSE,
)
# People also give these names to folders of their own.
_IF_IGNORED = re.compile(
    r"bin|obj|out|lib|env|deps|vendor|_?site|public|coverage|cache|te?mp|logs?|gen|generated"
)
_FILES = re.compile(
    r".*(\.(py[cod]|o|obj|so|class|log|tmp|swp|orig|rej|tsbuildinfo)|~)"
    r"|\.coverage(\..*)?|coverage\.xml|\.DS_Store|\..*cache"
)


class Built:
    """Takes paths that are relative to `root`. What git tracks is never built."""

    def __init__(self, root: str, git: Git) -> None:
        self._root, self._git = root, git
        self._folders = {"": False}

    def file(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        named = self.folder(folder) or _FILES.fullmatch(name)
        return bool(named) and not self._git.indexed(f"{self._root}/{path}")

    def folder(self, path: str) -> bool:
        if path not in self._folders:
            above, _, name = path.rpartition("/")
            self._folders[path] = bool(
                self.folder(above)
                or _FOLDERS.fullmatch(name)
                or (_IF_IGNORED.fullmatch(name) and self._git.ignores(f"{self._root}/{path}", True))
            )
        return self._folders[path]
