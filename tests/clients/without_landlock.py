"""Runs a command as on a kernel that lacks Landlock."""

import ctypes
import errno
import os
import struct
import sys

LANDLOCK_CREATE_RULESET = 444
LOAD_CALL, SKIP_UNLESS, RETURN = 0x20, 0x15, 0x06
FAIL, ALLOW = 0x00050000, 0x7FFF0000
NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 38, 22, 2

steps = [
    (LOAD_CALL, 0, 0, 0),
    (SKIP_UNLESS, 0, 1, LANDLOCK_CREATE_RULESET),
    (RETURN, 0, 0, FAIL | errno.ENOSYS),
    (RETURN, 0, 0, ALLOW),
]
program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
assert prctl(SET_SECCOMP, FILTER, struct.pack("HP", len(steps), ctypes.addressof(program))) == 0
os.execvp(sys.argv[1], sys.argv[1:])
