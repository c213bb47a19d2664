"""Shows a workspace to a sandbox as if the sandbox's user owned it. Root needs this.

It runs as a script, because it changes namespaces. The mount exists only in the sandbox.
"""

import ctypes
import os
import struct
import sys

_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_NEW_USERS, _NEW_MOUNTS = 0x10000000, 0x20000
_HERE, _EMPTY_PATH, _CLONE_TREE, _FROM_DESCRIPTOR = -100, 0x1000, 1, 4
_MAPPED_READ_ONLY = 0x100000 | 1 | 2 | 4

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *args: int | bytes) -> int:
    result: int = getattr(_libc, name)(
        *(ctypes.c_long(a) if isinstance(a, int) else a for a in args)
    )
    if result < 0:
        sys.exit(f"the workspace's owner cannot be mapped: {os.strerror(ctypes.get_errno())}")
    return result


def _mapping(owner: os.stat_result, user: str, group: str) -> int:
    """A user namespace in which the owner's ids stand for the sandbox's."""
    ready, done = os.pipe(), os.pipe()
    if not (child := os.fork()):
        os.close(done[1])
        _call("unshare", _NEW_USERS)
        os.close(ready[1])
        os.read(done[0], 1)
        os._exit(0)
    os.close(ready[1])
    os.read(ready[0], 1)
    for kind, line in (("uid", f"{owner.st_uid} {user} 1"), ("gid", f"{owner.st_gid} {group} 1")):
        with open(f"/proc/{child}/{kind}_map", "w") as file:
            file.write(line)
    namespace = os.open(f"/proc/{child}/ns/user", os.O_RDONLY)
    os.close(done[1])
    os.waitpid(child, 0)
    return namespace


def main(source: str, target: str, worker: str, inode: str, user: str, group: str) -> None:
    mounts = os.open(f"/proc/{worker}/ns/mnt", os.O_RDONLY)
    if os.fstat(mounts).st_ino != int(inode):
        sys.exit("the sandbox's processes cannot be seen from here")
    mapping = _mapping(os.stat(source), user, group)
    tree = _call("syscall", _OPEN_TREE, _HERE, os.fsencode(source), _CLONE_TREE)
    change = struct.pack("4Q", _MAPPED_READ_ONLY, 0, 1 << 18, mapping)
    _call("syscall", _MOUNT_SETATTR, tree, b"", _EMPTY_PATH, change, len(change))
    _call("setns", mounts, _NEW_MOUNTS)
    _call("syscall", _MOVE_MOUNT, tree, b"", _HERE, target.encode(), _FROM_DESCRIPTOR)


if __name__ == "__main__":
    main(*sys.argv[1:])
