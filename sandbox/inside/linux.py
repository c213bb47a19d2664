"""The few calls into the kernel that Python does not wrap."""

from __future__ import annotations

import ctypes
import os
import struct
from typing import Any

NEW_MOUNTS, NEW_USERS = 0x20000, 0x10000000
READ_ONLY, _BIND = 1, 0x1000
_NO_SETUID_OR_DEVICES = 2 | 4
_SET_DUMPABLE, _SET_SECCOMP, _DROP_BOUND, _NO_NEW_PRIVILEGES = 4, 22, 24, 38

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *args: Any) -> int:
    wide = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]
    result: int = getattr(_libc, name)(*wide)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
    return result


def mount(kind: str, target: str, options: str, flags: int = 0) -> None:
    name = kind.encode()
    call("mount", name, target.encode(), name, flags | _NO_SETUID_OR_DEVICES, options.encode())


def bind(source: str, target: str) -> None:
    call("mount", os.fsencode(source), os.fsencode(target), None, _BIND, None)


def memory_file() -> int:
    """Programs inherit it. `os.memfd_create` is missing from Pythons built for old systems."""
    return call("memfd_create", b"kraal", 0)


def put(path: str, text: str, folder: int | None = None) -> None:
    fd = os.open(path, os.O_WRONLY, dir_fd=folder)
    try:
        os.write(fd, text.encode())
    finally:
        os.close(fd)


def set_traceable(allowed: bool) -> None:
    """Whether other processes of this user may read this one's memory and descriptors."""
    call("prctl", _SET_DUMPABLE, int(allowed), 0, 0, 0)


def own_namespaces() -> None:
    """Gain the right to mount, in namespaces of our own. Outside them it is worth nothing."""
    user, group = os.getuid(), os.getgid()
    set_traceable(True)
    call("unshare", NEW_USERS | NEW_MOUNTS)
    put("/proc/self/setgroups", "deny")
    put("/proc/self/uid_map", f"{user} {user} 1")
    put("/proc/self/gid_map", f"{group} {group} 1")


def empty_bounding_set() -> None:
    with open("/proc/sys/kernel/cap_last_cap") as last:
        for capability in range(int(last.read()) + 1):
            call("prctl", _DROP_BOUND, capability, 0, 0, 0)


def drop_capabilities() -> None:
    header = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0))
    call("capset", header, bytes(24))


def install_filter(program: bytes) -> None:
    code = ctypes.create_string_buffer(program)
    call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    call("prctl", _SET_SECCOMP, 2, struct.pack("HP", len(program) // 8, ctypes.addressof(code)))
