"""One action's first process: it takes its request, gives up all that it can, and runs."""

from __future__ import annotations

import contextlib
import importlib
import json
import linecache
import os
import resource
import shutil
import signal
import sys
import traceback
import types
from typing import Any, NoReturn

from . import linux, syscalls, views, wire

OFFLINE, NETWORKED = b"o", b"n"
_LONGEST_ARGUMENT = 100_000


class Runner:
    def __init__(self, config: dict[str, Any], view: views.View) -> None:
        self._view = view
        self._mounting: bool = config["mounting"]
        self._own_path: str | None = config["own_path"]
        self._start = self._own_path or (views.WORKSPACE if config["view"] else "/tmp")
        self._limits = [(resource.RLIMIT_CORE, 0), (resource.RLIMIT_FSIZE, config["largest_file"])]
        if "memory" in config:
            self._limits.append((resource.RLIMIT_DATA, config["memory"]))
            self._limits.append((resource.RLIMIT_NPROC, config["processes"]))
        self._filter = syscalls.program()
        # Nothing of ours is to be imported from the workspace. Scripts get it back.
        sys.path[:] = [folder for folder in sys.path if folder]
        self._shell = shutil.which("bash") or "/bin/sh"
        os.environ["SHELL"] = self._shell
        self._dev, self._proc = os.open("/dev", os.O_PATH), os.open("/proc", os.O_PATH)
        for name in [name for name, value in os.environ.items() if not value]:
            del os.environ[name]
        if not self._mounting:
            linux.install_filter(self._filter)
        # Commands have workers of their own, which fork faster without this.
        functions = config["preload"] is not None
        self._function = importlib.import_module(".function", __package__) if functions else None

    def run(self, stdout: int, stderr: int, result: int, tunnel: int) -> NoReturn:
        try:
            request, body = self._prepare()
            null = os.open("null", os.O_RDONLY, dir_fd=self._dev)
            for source, target in ((null, 0), (stdout, 1), (stderr, 2)):
                os.dup2(source, target)
        except EOFError:
            os._exit(0)
        except Exception as error:
            cause = getattr(error, "strerror", None) or str(error)  # Never a file's name.
            wire.send(wire.REFUSED, cause.encode(errors="replace"))
            os._exit(1)
        os.write(tunnel, NETWORKED if request["network"] else OFFLINE)
        _close_all_but(result, tunnel)
        if request["network"]:
            from . import relay

            relay.start(tunnel)
        os.close(tunnel)
        os.environ.update(request["secrets"])
        if self._function and request["kind"] == "function":
            self._function.run(body, result)
        os.close(result)
        if request["kind"] == "shell":
            self._run_shell(body)
        if self._own_path:
            _add_editable_installs(self._own_path)
        _run_python(body)

    def _prepare(self) -> tuple[dict[str, Any], bytes]:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.setsid()
        linux.set_traceable(True)
        # When memory runs out, the kernel is to pick the action and not the worker.
        linux.put("self/oom_score_adj", "1000", self._proc)
        if self._function:
            self._function.rehearse()
        self._view.open()
        if self._own_path:
            linux.bind(views.WORKSPACE, self._own_path)
        if self._mounting:
            linux.drop_capabilities()
            linux.install_filter(self._filter)
        for limit, most in self._limits:
            ceiling = resource.getrlimit(limit)[1]
            most = most if ceiling == resource.RLIM_INFINITY else min(most, ceiling)
            resource.setrlimit(limit, (most, most))
        os.chdir(self._start)
        chunks = []
        while (frame := wire.receive())[0] == wire.DATA:
            chunks.append(frame[1])
        return json.loads(frame[1]), b"".join(chunks)

    def _run_shell(self, command: bytes) -> NoReturn:
        # SIGXFSZ stays ignored, so that a program says "File too large" and is not just killed.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        name = os.path.basename(self._shell)
        if len(command) > _LONGEST_ARGUMENT:
            script = linux.memory_file()
            wire.write(script, command)
            command = b". /proc/self/fd/%d" % script
        try:
            os.execv(self._shell, [self._shell, "-c", os.fsdecode(command), name])
        except OSError as error:
            os.write(2, f"The sandbox has no shell: {self._shell}: {error.strerror}\n".encode())
            os._exit(127)


def _close_all_but(*kept: int) -> None:
    low = 3
    for fd in (*sorted(kept), 1024):
        os.closerange(low, fd)
        low = fd + 1


def _add_editable_installs(workspace: str) -> None:
    """Python passed over these when it started, because the workspace was not there yet."""
    for folder in [path for path in sys.path if path.endswith("-packages") and os.path.isdir(path)]:
        for name in sorted(name for name in os.listdir(folder) if name.endswith(".pth")):
            with contextlib.suppress(OSError), open(f"{folder}/{name}", "rb") as file:
                paths = (os.fsdecode(line.rstrip()) for line in file)
                sys.path += [path for path in paths if f"{path}/".startswith(f"{workspace}/")]


def _run_python(source: bytes) -> NoReturn:
    """As `python -c` would. It leaves by `SystemExit`, so the interpreter shuts down in full."""
    name, code = "<python>", source.decode(errors="surrogateescape")
    sys.path.insert(0, "")
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    if "multiprocessing" in code or "ProcessPool" in code:
        # Where their workers are not forked, as from Python 3.14 on, they read the script again.
        wire.write(script := linux.memory_file(), source)
        main.__file__ = f"/proc/{os.getpid()}/fd/{script}"
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    try:
        exec(compile(code, name, "exec", dont_inherit=True), vars(main))
    except Exception as error:
        below = error.__traceback__.tb_next if error.__traceback__ else None
        traceback.print_exception(type(error), error, below)
        sys.exit(1)
    sys.exit(0)
