"""Starts the servers that the daemon is compared with, on loopback."""

import os
import re
import socket
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from support import wait_until

_HERE = Path(__file__).parent


@contextmanager
def _running(script, *arguments, **options):
    with subprocess.Popen([sys.executable, _HERE / script, *arguments], text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def echo():
    """Gives its address."""
    with _running("echo_server.py", stdout=subprocess.PIPE) as process:
        yield process.stdout.readline().strip()


@contextmanager
def local_clients(address, agent, streams, rows, seconds):
    """Gives a function that runs them all for `seconds`, and returns their steps a second."""
    command = [sys.executable, _HERE / "local_clients.py", *map(str, (address, agent, streams, rows, seconds))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def rate():
            print(file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield rate


@contextmanager
def mosec(folder, streams, body, seconds):
    """Gives the URL of its fastest way, and a function that loads that from wrk and returns requests a second."""
    from benchmarks.peers.mosec_server import ways

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    escaped = "".join(f"\\{byte:03}" for byte in body)
    script = folder / "post.lua"
    script.write_text(f'wrk.method = "POST"\nwrk.body = "{escaped}"\n')

    def rate(url):
        flags = ["--threads=1", f"--connections={streams}", f"--duration={seconds}s", f"--script={script}"]
        printed = subprocess.run(["wrk", *flags, url], capture_output=True, text=True, check=True).stdout
        assert "Non-2xx" not in printed, printed
        return float(re.search(r"Requests/sec:\s*(\S+)", printed)[1])

    urls = [f"http://127.0.0.1:{port}/{workers}/{batch}" for workers, batch in ways(streams)]
    flags = ["--address", "127.0.0.1", "--port", str(port), "--log-level", "error"]
    with _running("mosec_server.py", *flags, env=os.environ | {"STREAMS": str(streams)}):
        wait_until(lambda: all(_answers(url, body) for url in urls))
        fastest = max(urls, key=rate)
        yield fastest, partial(rate, fastest)


def _answers(url, body):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, body, timeout=10) as response:
            return bool(response.read())
    except OSError:
        return False
