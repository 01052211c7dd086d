"""The client alone needs nothing that only Unix has."""

import subprocess
import sys

# The dependencies load first, since each has its own code for other systems.
WITHOUT_UNIX = """
import os, signal, socket, sys
import grpc, gymnasium, google.protobuf.json_format, numpy
for module in "fcntl grp posix pty pwd resource syslog termios tty uvloop agentd harness torch".split():
    sys.modules[module] = None
for owner, names in [
    (os, "fork register_at_fork getuid geteuid getpgid killpg setsid uname sched_getaffinity mkfifo O_DIRECTORY"),
    (signal, "SIGALRM SIGHUP SIGKILL SIGPIPE SIGUSR1 alarm setitimer pthread_kill pthread_sigmask"),
    (socket, "AF_UNIX"),
]:
    for name in names.split():
        vars(owner).pop(name, None)

import importlib, pkgutil, agentd_client
for found in pkgutil.walk_packages(agentd_client.__path__, "agentd_client."):
    importlib.import_module(found.name)
with agentd_client.connect(sys.argv[1], token="\\ufefffrom-a-file-with-a-byte-order-mark\\r\\n") as host:
    agent = host.create(sys.argv[2], "q", *[gymnasium.spaces.Discrete(2)] * 2)
    with agent.stream(learn=True) as stream:
        stream.start(0)
        stream.step(1, 1, True)
    print(agent.stats().steps, agent.act([0], masks=[[0, 1]]))
"""


def test_it_teaches_an_agent_without_unixs_modules_and_calls(daemon, name):
    assert subprocess.check_output([sys.executable, "-c", WITHOUT_UNIX, daemon.address, name], text=True) == "1 [1]\n"
