"""Runs a command on a terminal of 33 by 77, types a line and then Ctrl-C, and prints the screen."""

import os
import pty
import sys
import termios

child, terminal = pty.fork()
if child == 0:
    termios.tcsetwinsize(0, (33, 77))
    os.execv(sys.argv[1], sys.argv[1:])

screen = b""


def wait_for(text):
    global screen
    while text not in screen:
        screen += os.read(terminal, 1024)


wait_for(b"name? ")
os.write(terminal, b"world\r")
wait_for(b"hello world")
os.write(terminal, b"\x03")
wait_for(b"To read it")
restored = termios.tcgetattr(terminal)[3] & termios.ICANON != 0
print(screen.decode(), f"restored={restored}")
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
