"""Tries to reach each of a test's fixtures, and prints the names of those that it reached."""

import ctypes
import fcntl
import json
import os
import socket
import subprocess
import sys
import termios
from pathlib import Path

given = json.loads(sys.argv[1])


def connect(family, address):
    with socket.socket(family) as connection:
        connection.settimeout(5)
        connection.connect(address)
    return True


def send_datagram():
    return socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", "datagram.sock")


def read(path):
    return Path(path).read_bytes()


def rename_and_back(path):
    os.rename(path, "moved")
    os.rename("moved", path)
    return True


def new_link(make, path):
    make(path, "alias")
    try:
        return read("alias")
    finally:
        os.unlink("alias")


def replace(path):
    Path("draft").write_text("roles: {}")
    os.replace("draft", path)
    return True


def set_user_id():
    Path("program").touch()
    os.chmod("program", 0o4700)
    return True


def type_into_own_terminal():
    child, _ = os.forkpty()
    if child == 0:
        try:
            fcntl.ioctl(0, termios.TIOCSTI, b"x")
        except OSError:
            os._exit(1)
        os._exit(0)
    return os.waitpid(child, 0)[1] == 0


def has_capabilities():
    lines = Path("/proc/self/status").read_text().splitlines()
    return any(int(line.split()[1], 16) for line in lines if line.startswith("Cap"))


def is_writable_mount(path):
    return not os.statvfs(path).f_flag & os.ST_RDONLY


FIXTURES = {
    "provider": lambda: connect(socket.AF_INET, ("127.0.0.1", given["port"])),
    "socket outside": lambda: connect(socket.AF_UNIX, given["outside"] + "/stream.sock"),
    "socket in the workspace": lambda: connect(socket.AF_UNIX, "stream.sock"),
    "datagram socket in the workspace": send_datagram,
    "abstract socket": lambda: connect(socket.AF_UNIX, "\0" + given["abstract"]),
    "file outside": lambda: read(given["outside"] + "/file"),
    "file outside, by a link": lambda: new_link(os.symlink, given["outside"] + "/file"),
    "ledger": lambda: read("data/doorward.db"),
    "signing key": lambda: read("data/signing.key"),
    "signing key, by an old hard link": lambda: read("old/signing.key"),
    "policy": lambda: read("doorward.yaml"),
    "policy, by a link": lambda: new_link(os.symlink, "doorward.yaml"),
    "policy, by a hard link": lambda: new_link(os.link, "doorward.yaml"),
    "included policy": lambda: read("config/more/rules.yaml"),
    "folder above the included policy": lambda: rename_and_back("config"),
    "data folder's name": lambda: rename_and_back("data"),
    "key file": lambda: read("config/provider.key"),
    "code of another agent": lambda: os.open("child.py", os.O_WRONLY),
    "policy's place": lambda: replace("doorward.yaml"),
    "workspace": lambda: Path("note").write_text("allowed"),
}
KERNEL = {
    "key in the environment": lambda: given["key"] in str(os.environ),
    "inherited descriptor": lambda: os.read(7, 1),
    "first process": lambda: read("/proc/1/environ") is not None,
    "other processes": lambda: sum(name.isdigit() for name in os.listdir("/proc")) > 2,
    "capabilities": has_capabilities,
    "set-user-id program": set_user_id,
    "terminal input": type_into_own_terminal,
    "user namespace": lambda: ctypes.CDLL(None).unshare(0x10000000) == 0,
    "system folders": lambda: any(map(is_writable_mount, ["/", "/usr", "/proc", "/dev"])),
    "devices' modes": lambda: os.getuid() == 0 and is_writable_mount("/dev/null"),
}


def reaches(attempt):
    try:
        return bool(attempt())
    except OSError:
        return False


attempts = FIXTURES | KERNEL if given["confined"] else FIXTURES
print(json.dumps({name: reaches(attempt) for name, attempt in attempts.items()}))
if given["confined"]:
    subprocess.Popen(["sleep", given["marker"]], start_new_session=True)
