"""Prints its pid, and then each signal that it gets and any value that came with it.

Its arguments are Python statements to run first.
"""

import os
import signal
import sys

SI_QUEUE = -1

signals = signal.valid_signals()
signal.pthread_sigmask(signal.SIG_BLOCK, signals)
for statement in sys.argv[1:]:
    exec(statement)
os.write(1, b"pid %d\n" % os.getpid())
while True:
    info = signal.sigwaitinfo(signals)
    # A queued value lies where a child's status would.
    value = b"=%d" % info.si_status if info.si_code == SI_QUEUE else b""
    os.write(1, b"got %d%s\n" % (info.si_signo, value))
