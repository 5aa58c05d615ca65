"""usage: report.py NAME...

Runs those of CPython's test modules or tests, and prints a line for each test. Each class has a process of its own, for two minutes
at most, so that a hang or a crash costs only the rest of that class.
"""
import contextlib
import itertools
import os
import re
import signal
import socket
import sys
import tempfile
import time
import unittest

from test import support

# bx refuses these kinds of socket. Outside they would load modules into the host's kernel, and no network namespace
# confines vsock. Without the names, their tests are skipped on both sides.
for name in filter(re.compile("([AP]F_(VSOCK|CAN|RDS|TIPC|QIPCRTR|BLUETOOTH|ALG)|IOCTL_VM_.*)$").match, dir(socket)):
    delattr(socket, name)


class Lines(unittest.TestResult):
    def say(self, test, outcome, detail=""):
        os.write(1, f"\noutcome\t{test.id().split()[0]}\t{outcome}\t{' '.join(str(detail).split())[:120]}\n".encode())

    def addSuccess(self, test):
        self.say(test, "passed")

    def addSkip(self, test, reason):
        self.say(test, "skipped", reason)

    def addError(self, test, error):
        self.say(test, "failed", repr(error[1]))

    addFailure = addError

    def addSubTest(self, test, subtest, error):
        if error:
            self.addError(test, error)


def flatten(suite):
    return [leaf for test in suite for leaf in (flatten(test) if isinstance(test, unittest.TestSuite) else [test])]


if __name__ == "__main__":
    support.use_resources, support.verbose = [], 0
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        for _, tests in itertools.groupby(flatten(unittest.defaultTestLoader.loadTestsFromNames(sys.argv[1:])), type):
            tests = list(tests)
            if (child := os.fork()) == 0:
                os.setpgid(0, 0)
                unittest.TestSuite(tests).run(Lines())
                os._exit(0)
            deadline = time.monotonic() + 120
            while not os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT) and time.monotonic() < deadline:
                time.sleep(0.01)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child, signal.SIGKILL)
            os.waitpid(child, 0)
