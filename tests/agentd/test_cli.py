import json

import pytest
import torch
from typer.testing import CliRunner

from agentd import cli, embedded
from agentd.store.stamps import folder_stamp
from support import LINE, SMALL, TWO, feed, fingerprint, refusal, run, run_json, wait_until


def test_looking_after_an_agent(daemon, name, tmp_path):
    def agentd(*arguments, **options):
        return run("agentd", *arguments, "--server", daemon.address, **options)

    with daemon.connect() as host:
        agent = host.create(name, "dqn", LINE, TWO, settings=SMALL, labels={"env": "[bold]x\x1b[2J"})
        for score in (2, 1):
            feed(agent, 2)
            agent.save(score=score)
        for listing in (agentd("list", env={"COLUMNS": "200"}).stdout, agentd("show", name).stdout):
            assert r"[bold]x\x1b[2J" in listing and "\x1b" not in listing
        assert "version 1" in agentd("publish", f"{name}@best").stdout
        shown = run_json("agentd", "show", name, "--store", daemon.store)
        assert (shown["version"], shown["settings"]["hidden"], len(shown["versions"])) == (1, [16], 3)

        agentd("export", name, tmp_path / "file")
        assert "--force" in agentd("export", name, tmp_path / "file", status=1).stderr
        agentd("import", tmp_path / "file", "--name", f"{name}-copy")
        assert fingerprint(host.agent(f"{name}-copy")) == fingerprint(agent)
        host.publish(f"{name}@2")
        assert "version 1" in agentd("rollback", name).stdout
        agentd("delete", name)
        assert "no agent" in agentd("delete", name, status=1).stderr


def test_list_and_show_are_remembered_until_a_file_changes(tmp_path, monkeypatch):
    def ask(*arguments):
        return json.loads(CliRunner().invoke(cli.app, [*arguments, "--json", "--store", str(store)]).stdout)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with embedded(store := tmp_path / "store") as host:
        host.create("a", "q", TWO, TWO).save()
        wait_until(lambda: folder_stamp(store))
        listed, shown = ask("list"), ask("show", "a")
        for arguments, expected in [(["list"], listed), (["show", "a"], shown)]:
            done = run("agentd", *arguments, "--json", "--store", store, env={"PYTHONPROFILEIMPORTTIME": "1"})
            assert json.loads(done.stdout) == expected and "typer" in done.stderr and "numpy" not in done.stderr
        assert not host.agents()[0].damage
        host.publish("a@0")
        with (store / "agents/a/000001/policy.safetensors").open("r+b") as file:
            file.write(b"rot")
        wait_until(lambda: folder_stamp(store))
        assert ask("show", "a")["published"] == 0
        assert "altered" in ask("list")["agents"][0]["damage"] == host.agents()[0].damage


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_serving_on_a_missing_gpu_is_refused():
    assert "--device cpu" in refusal("agentd", "serve", "--listen", "127.0.0.1:0", "--device", "cuda")
