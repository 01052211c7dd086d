"""Runs the programs that are built on the C++ and TypeScript clients."""

import json
import os
import shutil
import subprocess
from functools import cache, partial

import grpc
import pytest

import agentd_client
from clients.builds import CPP, TYPESCRIPT, build_cpp, build_typescript

LANGUAGES = ["cpp", "typescript"]
_PROGRAMS = {
    "cpp": {"driver": [CPP / "driver"], "example": [CPP / "agentd/docking"], "load": [CPP / "load/load"]},
    "typescript": {
        "driver": ["node", TYPESCRIPT / "dist/test/driver.js"],
        "example": ["node", TYPESCRIPT / "dist/examples/maze.js"],
    },
}


def require(*tools):
    """A developer may lack a toolchain, but CI may not."""
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        (pytest.fail if os.getenv("CI") else pytest.skip)(f"needs {', '.join(missing)}: see docs/development.md")


@cache
def _build(language):
    if language == "cpp":
        require("cmake", "make", "c++", "protoc", "grpc_cpp_plugin")
        build_cpp()
    else:
        require("node", "npm")
        build_typescript()


def program(language, name):
    _build(language)
    return _PROGRAMS[language][name]


def load(address, agent, observation_size, *, streams, rows, seconds):
    """What tests/benchmarks/load measures against a daemon or an echo server."""
    arguments = map(str, [address, agent, observation_size, streams, rows, seconds])
    done = subprocess.run([*program("cpp", "load"), *arguments], capture_output=True, text=True, timeout=seconds + 240)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


class Driver:
    """A client in another language. Each method is a command of its driver, and raises its errors as Python's."""

    def __init__(self, language, env=None):
        pipe, environment = subprocess.PIPE, os.environ | (env or {})
        self._process = subprocess.Popen(program(language, "driver"), stdin=pipe, stdout=pipe, env=environment)

    def __getattr__(self, command):
        return partial(self._call, command)

    def _call(self, *line):
        self._process.stdin.write(json.dumps(line, default=_plain).encode() + b"\n")
        self._process.stdin.flush()
        reply = json.loads(self._process.stdout.readline())
        if "result" in reply:
            return reply["result"]
        error = getattr(agentd_client, reply["error"])(reply["message"])
        assert reply["code"] == grpc.StatusCode[error.status].value[0]
        error.steps = reply.get("steps")
        raise error

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        try:
            self._process.communicate(timeout=60)
        finally:
            self._process.kill()
        assert self._process.returncode == 0


def _plain(value):
    return str(value) if isinstance(value, os.PathLike) else value.tolist()
