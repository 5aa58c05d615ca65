"""usage: stop_at.py COUNT EDIT COMMAND...

Runs COMMAND, and the shell text EDIT just before its COUNTth system call that renames or removes.
With an EDIT of "kill", kills it there. Exits as the command did, or with 99 if it made fewer.
"""
import ctypes
import os
import platform
import signal
import subprocess
import sys

TRACEME, SYSCALL, SETOPTIONS, GET_SYSCALL_INFO, TRACESYSGOOD = 0, 24, 0x4200, 0x420E, 1
# renameat, renameat2 and unlinkat.
CALLS = {"x86_64": (264, 316, 263), "aarch64": (38, 276, 35)}[platform.machine()]


class SyscallInfo(ctypes.Structure):
    _fields_ = [("op", ctypes.c_uint8), ("context", ctypes.c_uint64 * 2), ("number", ctypes.c_uint64)]


ptrace = ctypes.CDLL(None).ptrace
ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
left, edit = int(sys.argv[1]), sys.argv[2]
child = os.fork()
if child == 0:
    ptrace(TRACEME, 0, None, None)
    os.execvpe(sys.argv[3], sys.argv[3:], {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
os.waitpid(child, 0)
ptrace(SETOPTIONS, child, None, TRACESYSGOOD)
while True:
    ptrace(SYSCALL, child, None, None)
    status = os.waitpid(child, 0)[1]
    if not os.WIFSTOPPED(status):
        sys.exit(99 if left > 0 else os.waitstatus_to_exitcode(status) % 256)
    info = SyscallInfo()
    ptrace(GET_SYSCALL_INFO, child, ctypes.sizeof(info), ctypes.byref(info))
    if info.op == 1 and info.number in CALLS and (left := left - 1) == 0:
        if edit == "kill":
            os.kill(child, signal.SIGKILL)
        else:
            subprocess.run(edit, shell=True, check=False)
