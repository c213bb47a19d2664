"""File operations that follow no link, keep what they touch exact, and work without root."""

from __future__ import annotations

import errno
import hashlib
import os
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

_ABSENT = f"/.kraal-{secrets.token_hex(8)}"
# Past this many paths, flushing their file system once is quicker than flushing each.
_MANY = 64


def look(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_folder(path: str) -> bool:
    found = look(path)
    return found is not None and stat.S_ISDIR(found.st_mode)


def same_mount(folder: str, other: str) -> bool:
    """Whether a rename can go from one folder to the other."""
    # Linux compares the mounts before it looks for the name, which also finds bind mounts.
    try:
        os.rename(folder + _ABSENT, other + _ABSENT)
    except OSError as error:
        if error.errno == errno.EXDEV:
            return False
    return os.stat(folder).st_dev == os.stat(other).st_dev


@contextmanager
def opened(path: str, mode: int, access: int = os.R_OK) -> Iterator[None]:
    """Lend the owner the access that a file's or folder's `mode` withholds."""
    if stat.S_ISDIR(mode):
        access |= os.X_OK
    if mode >> 6 & access == access or os.access(path, access):
        yield
        return
    os.chmod(path, mode | access << 6)
    try:
        yield
    finally:
        os.chmod(path, mode)


def sha256(path: str, mode: int) -> tuple[str, bytes]:
    """A file's hash, and its first bytes."""
    with opened(path, mode), open(path, "rb", buffering=0) as file:
        digest = hashlib.sha256(first := file.read(1 << 16))
        while block := file.read(1 << 16):
            digest.update(block)
    return digest.hexdigest(), first


def timestamp(path: str) -> int:
    """A ctime that is above those of all earlier changes, and not above any later one.

    File systems read a clock that ticks every few milliseconds, so this waits for a tick.
    """
    os.utime(path)
    first = os.stat(path).st_ctime_ns
    while True:
        os.utime(path)
        if (now := os.stat(path).st_ctime_ns) != first:
            return now
        time.sleep(0.0005)


def flush(paths: Collection[str]) -> None:
    """Make files and folders survive a power cut."""
    many = len(paths) > _MANY and sys.platform == "linux"
    flushed = set()
    for path in paths:
        try:
            found = look(path)
            if not found or (many and found.st_dev in flushed):
                continue
            if not (stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode)):
                continue
            descriptor = os.open(path, os.O_RDONLY)
        except PermissionError:
            os.sync()
            return
        try:
            (_flush_file_system if many else os.fsync)(descriptor)
        finally:
            os.close(descriptor)
        flushed.add(found.st_dev)


def _flush_file_system(descriptor: int) -> None:
    import ctypes

    if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def copy(source: str, target: str, copied: dict[tuple[int, int], str]) -> None:
    """Copy a tree with its modes, times, owners, extended attributes and inner hard links."""
    found = os.lstat(source)
    mode, inode = found.st_mode, (found.st_dev, found.st_ino)
    if inode in copied:
        os.link(copied[inode], target)
    elif stat.S_ISLNK(mode):
        os.symlink(os.readlink(source), target)
        _copy_attributes(source, target, found)
    else:
        with opened(source, mode):
            if stat.S_ISDIR(mode):
                os.mkdir(target, 0o700)
                for name in os.listdir(source):
                    copy(f"{source}/{name}", f"{target}/{name}", copied)
            elif stat.S_ISREG(mode):
                os.close(os.open(target, os.O_CREAT | os.O_EXCL, 0o600))
                shutil.copyfile(source, target)
                copied[inode] = target
            else:
                os.mknod(target, mode, found.st_rdev)
            _copy_attributes(source, target, found)


def _copy_attributes(source: str, target: str, found: os.stat_result) -> None:
    with suppress(PermissionError):
        os.lchown(target, found.st_uid, found.st_gid)
    shutil.copystat(source, target, follow_symlinks=False)
    if not stat.S_ISLNK(found.st_mode):
        os.chmod(target, found.st_mode)


def move(source: str, target: str) -> None:
    """Rename, and never over anything: folders merge, and another clash gets a new name."""
    found = os.lstat(source)
    folder = stat.S_ISDIR(found.st_mode)
    if look(target) and not (folder and is_folder(target)):
        return move(source, recovered(target))
    if not folder:
        return os.rename(source, target)
    # Giving a folder a new parent writes to it.
    locked = not os.access(source, os.R_OK | os.W_OK | os.X_OK)
    if locked:
        os.chmod(source, found.st_mode | stat.S_IRWXU)
    if not _rename_folder(source, target):
        for name in os.listdir(source):
            move(f"{source}/{name}", f"{target}/{name}")
        os.utime(target, ns=(found.st_atime_ns, found.st_mtime_ns))
        os.rmdir(source)
    if locked:
        os.chmod(target, found.st_mode)
    return None


def _rename_folder(source: str, target: str) -> bool:
    """If it cannot be renamed, leave a folder at `target` to move its contents to."""
    if look(target):
        return False
    try:
        os.rename(source, target)
    except OSError as error:
        # Inside a container, the folders of its image refuse to be renamed.
        if error.errno != errno.EXDEV:
            raise
        os.mkdir(target, 0o700)
        _copy_attributes(source, target, os.lstat(source))
        return False
    return True


def recovered(path: str) -> str:
    folder, name = os.path.split(path)
    return f"{folder}/{name[:50]}.recovered-{secrets.token_hex(4)}"


def remove(top: str) -> None:
    """Delete a tree of any depth and any modes, if it is there. It enters no other mount."""
    if not is_folder(top):
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(top)
        return
    folders = [top]
    for folder in folders:
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            try:
                os.chmod(folder, 0o700)
            except PermissionError:
                continue  # Somebody else's, which can still be removed if it is empty.
        if not same_mount(folder, top):
            continue
        for entry in list(os.scandir(folder)):
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry.path)
            elif len(os.fsencode(entry.path)) - len(top) < 400:
                folders.append(entry.path)
            else:
                folders.append(f"{top}/{secrets.token_hex(8)}")
                move(entry.path, folders[-1])
    for folder in reversed(folders):
        os.rmdir(folder)


def head(path: str, size: int) -> bytes:
    """The start of a plain file. Anything else is empty, and so is what cannot be read."""
    with suppress(OSError):
        if stat.S_ISREG((found := os.lstat(path)).st_mode):
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                return os.read(descriptor, min(size, found.st_size))
            finally:
                os.close(descriptor)
    return b""
