"""The tutorial's commands and code, taken from the page and run in its order."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from support import Daemon
from test_docs import ROOT, blocks

ADDRESS = "127.0.0.1:50051"


def test_the_tutorial_replaces_the_thermostat(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    shutil.copy(ROOT / "examples" / "thermostat.py", tmp_path)
    page = blocks("tutorial.md")
    serve, *commands = [text for language, text in page if language == "sh"]
    online, in_onnx = [text for language, text in page if language == "python"]
    assert shlex.split(serve)[:2] == ["agentd", "serve"]

    with Daemon(tmp_path, *shlex.split(serve)[2:], "--device", "cpu") as daemon, daemon.connect() as host:
        Path("online.py").write_text(online.replace(ADDRESS, daemon.address))
        script = "".join(commands).replace(ADDRESS, daemon.address)
        done = subprocess.run(["bash", "-e"], input=script, capture_output=True, text=True, timeout=600)
        print(done.stdout, done.stderr)
        assert done.returncode == 0
        # A rollback is refused unless two versions were published, so both gates were passed.
        assert host.agent("room").info().version == 1
        exec(in_onnx, names := {})
        assert np.allclose(names["power"], host.agent("room@2").act([[19, 5], [22, 5]]), atol=1e-5)

    assert names["power"][0] > names["power"][1]
