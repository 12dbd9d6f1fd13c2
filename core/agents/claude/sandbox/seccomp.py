"""The filter that keeps a command without the network away from Unix sockets, which no network namespace hides."""

import errno
import functools
import os
import platform
import socket
import struct

MACHINES = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}
"""Each has the kernel's number for the architecture, and the numbers of `socket` and `socketpair`."""

_IO_URING_SETUP, _FIRST_X32_CALL, _SOCKET_TYPE_MASK, _AF_NETLINK = 425, 0x40000000, 0xF, 16
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_CALL, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM


@functools.cache
def file() -> str:
    """Return a path from which this process's children can read the filter."""
    descriptor = os.memfd_create("seccomp")
    os.write(descriptor, _program(*MACHINES[platform.machine()]))
    return f"/proc/{os.getpid()}/fd/{descriptor}"


def _program(architecture: int, socket_call: int, socketpair_call: int) -> bytes:
    # Each step has its label, operation and value, and where it goes if its test holds and if it fails.
    steps = [
        ("", _LOAD, _ARCHITECTURE, "", ""),
        ("", _IF_EQUAL, architecture, "", "refuse"),
        ("", _LOAD, _CALL, "", ""),
        ("", _IF_AT_LEAST, _FIRST_X32_CALL, "refuse", ""),
        ("", _IF_EQUAL, _IO_URING_SETUP, "refuse", ""),  # It can open a socket without these calls.
        ("", _IF_EQUAL, socketpair_call, "pair", ""),
        ("", _IF_EQUAL, socket_call, "", "allow"),
        ("", _LOAD, _FIRST_ARGUMENT, "", ""),
        ("", _IF_EQUAL, socket.AF_INET, "allow", ""),
        ("", _IF_EQUAL, socket.AF_INET6, "allow", ""),
        ("", _IF_EQUAL, _AF_NETLINK, "allow", "refuse"),
        # One of a pair of datagram sockets could still send to any address.
        ("pair", _LOAD, _SECOND_ARGUMENT, "", ""),
        ("", _AND, _SOCKET_TYPE_MASK, "", ""),
        ("", _IF_EQUAL, socket.SOCK_STREAM, "allow", ""),
        ("", _IF_EQUAL, socket.SOCK_SEQPACKET, "allow", "refuse"),
        ("allow", _RETURN, _ALLOW, "", ""),
        ("refuse", _RETURN, _REFUSE, "", ""),
    ]
    places = {step[0]: place for place, step in enumerate(steps)}
    return b"".join(
        struct.pack("HBBI", operation, *(places[label] - place - 1 if label else 0 for label in targets), value)
        for place, (_, operation, value, *targets) in enumerate(steps)
    )
