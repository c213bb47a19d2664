"""The system calls that an action may not make, as a seccomp filter.

It refuses what Docker's default profile refuses. That matters under bubblewrap, which has no
profile, and under a worker that is itself allowed to mount.
"""

from __future__ import annotations

import errno
import os
import struct

# Each call's number on x86_64 and on aarch64.
FOR_STAGING = {"unshare": (272, 97), "mount": (165, 40), "umount2": (166, 39)}
FORBIDDEN: dict[str, tuple[int, int | None]] = {
    "acct": (163, 89),
    "add_key": (248, 217),
    "bpf": (321, 280),
    "chroot": (161, 51),
    "clock_settime": (227, 112),
    "delete_module": (176, 106),
    "fanotify_init": (300, 262),
    "finit_module": (313, 273),
    "fsconfig": (431, 431),
    "fsmount": (432, 432),
    "fsopen": (430, 430),
    "fspick": (433, 433),
    "init_module": (175, 105),
    "io_uring_enter": (426, 426),
    "io_uring_register": (427, 427),
    "io_uring_setup": (425, 425),
    "ioperm": (173, None),
    "iopl": (172, None),
    "kcmp": (312, 272),
    "kexec_file_load": (320, 294),
    "kexec_load": (246, 104),
    "keyctl": (250, 219),
    "mbind": (237, 235),
    "migrate_pages": (256, 238),
    "mount_setattr": (442, 442),
    "move_mount": (429, 429),
    "move_pages": (279, 239),
    "open_by_handle_at": (304, 265),
    "open_tree": (428, 428),
    "perf_event_open": (298, 241),
    "pidfd_getfd": (438, 438),
    "pivot_root": (155, 41),
    "quotactl": (179, 60),
    "quotactl_fd": (443, 443),
    "reboot": (169, 142),
    "request_key": (249, 218),
    "set_mempolicy": (238, 237),
    "setdomainname": (171, 162),
    "sethostname": (170, 161),
    "setns": (308, 268),
    "settimeofday": (164, 170),
    "swapoff": (168, 225),
    "swapon": (167, 224),
    "sysfs": (139, None),
    "syslog": (103, 116),
    "uselib": (134, None),
    "userfaultfd": (323, 282),
    "ustat": (136, None),
    "vhangup": (153, 58),
    "vmsplice": (278, 75),
}
# Attributes are not committed, and on a folder they would be left for the next action.
_SET_XATTR = (188, 5), (189, 6), (190, 7)
# prlimit64, sched_setaffinity, sched_setattr, sched_setparam, sched_setscheduler: (pid, ...)
_BY_PID = (302, 261), (203, 122), (314, 274), (142, 118), (144, 119)
# setpriority, ioprio_set: (which, who, ...), each with the `which` that means one process.
_BY_WHO = ((141, 140), 0), ((251, 30), 1)
_CLONE, _SOCKET = (56, 220), (41, 198)
_CLONE3, _LAST_KNOWN = 435, 452
_NEW_NAMESPACE = 0x7E020000
_FAMILIES = 1, 2, 10, 16  # Unix, IPv4, IPv6, netlink. A vsock, for one, would reach the host.
_WORKER = 1

MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

_LOAD, _EQUAL, _ABOVE, _ANY_BIT, _RETURN = 0x20, 0x15, 0x25, 0x45, 0x06
_NUMBER, _ARCH, _FIRST, _SECOND = 0, 4, 16, 24


def _op(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def _fail(code: int) -> bytes:
    return _op(_RETURN, 0x50000 | code)


def _when(test: int, value: int, then: bytes) -> bytes:
    return _op(test, value, 0, len(then) // 8) + then


def program() -> bytes:
    column, arch = MACHINES[os.uname().machine]
    allow, refuse, unknown = _op(_RETURN, 0x7FFF0000), _fail(errno.EPERM), _fail(errno.ENOSYS)
    first, second = _op(_LOAD, _FIRST), _op(_LOAD, _SECOND)
    spare_worker = _when(_EQUAL, _WORKER, refuse) + allow
    families = b"".join(_when(_EQUAL, family, allow) for family in _FAMILIES)
    rules = [
        *((call, refuse) for call in (*FOR_STAGING.values(), *FORBIDDEN.values())),
        *((call, _fail(errno.ENOTSUP)) for call in _SET_XATTR),
        *((call, first + spare_worker) for call in _BY_PID),
        *((c, first + _when(_EQUAL, one, second + spare_worker) + refuse) for c, one in _BY_WHO),
        (_CLONE, first + _when(_ANY_BIT, _NEW_NAMESPACE, refuse) + allow),
        (_SOCKET, first + families + _fail(errno.EAFNOSUPPORT)),
    ]
    code = _op(_LOAD, _ARCH) + _op(_EQUAL, arch, 1, 0) + unknown + _op(_LOAD, _NUMBER)
    # A filter cannot read clone3's flags. C libraries fall back to clone.
    code += _when(_ABOVE, _LAST_KNOWN, unknown) + _when(_EQUAL, _CLONE3, unknown)
    for call, then in rules:
        number = call[column]
        if number is not None:
            code += _when(_EQUAL, number, then)
    return code + allow
