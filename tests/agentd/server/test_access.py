import psutil
import pytest
import trustme

import agentd_client
from agentd_client import Episode, InvalidInput, NotAllowed, Unauthenticated, Unreachable
from support import LINE, SMALL, TWO, Daemon, feed, refusal, run_json

ADMIN, PLAYER = "admin-0123456789abcdef", "player-0123456789abcdef"


@pytest.fixture
def files(tmp_path):
    authority, stranger = trustme.CA(), trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca")
    for name, issuer in [("server", authority), ("client", authority), ("stranger", stranger)]:
        issued = issuer.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(tmp_path / f"{name}.crt")
        issued.private_key_pem.write_to_path(tmp_path / f"{name}.key")
    # As Notepad would save it.
    (tmp_path / "admin").write_text(f"# operators\r\n{ADMIN} \r\n\r\n", encoding="utf-8-sig")
    (tmp_path / "player").write_text(PLAYER)
    return tmp_path


def tls(files):
    return "--tls-cert", files / "server.crt", "--tls-key", files / "server.key"


def test_tokens_over_tls(files):
    flags = *tls(files), "--token-file", files / "admin", "--act-token-file", files / "player"
    with Daemon(files, *flags) as daemon:
        with pytest.raises(Unreachable):
            daemon.connect(token=ADMIN, patience=0.2)
        with daemon.connect(ca=files / "ca", token=ADMIN + "\n") as host:
            feed(host.create("a", "dqn", LINE, TWO, settings=SMALL), 1)
        for token in (None, ADMIN[:-1]):
            with daemon.connect(ca=files / "ca", token=token) as host, pytest.raises(Unauthenticated):
                host.agent("a")

        with daemon.connect(ca=files / "ca", token=PLAYER) as host:
            agent = host.agent("a")
            with agent.stream() as stream:
                assert stream.start([0]) == agent.act([[0]])[0]
            for forbidden in (
                agent.save,
                lambda: agent.stream(learn=True),
                lambda: agent.stream(local=True),
                lambda: agent.upload([Episode([[0], [1]], [0], [0], True)]),
                lambda: host.create("b", "dqn", LINE, TWO),
                lambda: host.import_("b", b""),
                *(lambda call=call: call("a") for call in (host.delete, host.export, host.publish, host.roll_back)),
            ):
                with pytest.raises(NotAllowed, match="only act"):
                    forbidden()

        environment = {"AGENTD_SERVER": daemon.address, "AGENTD_TOKEN": PLAYER, "AGENTD_CA": str(files / "ca")}
        assert run_json("agentd", "list", env=environment)["agents"][0]["steps"] == 10
        assert "0123456789" not in daemon.log.read_text() + str(psutil.Process(daemon.process.pid).cmdline())


def test_mutual_tls(files):
    with Daemon(files, *tls(files), "--client-ca", files / "ca") as daemon:
        with daemon.connect(ca=files / "ca", certificate=files / "client.crt", key=files / "client.key") as host:
            assert host.algorithms()
        for identity in ({}, {"certificate": files / "stranger.crt", "key": files / "stranger.key"}):
            with pytest.raises(Unreachable):
                daemon.connect(ca=files / "ca", patience=0.2, **identity)


def test_an_open_address_needs_both_tls_and_authentication(files):
    for flags in [(), tls(files), ("--token-file", files / "admin")]:
        assert "--insecure" in refusal("agentd", "serve", "--listen", "0.0.0.0:0", *flags)
    assert "--insecure" in refusal("agentd", "serve", "--listen", "127.0.0.1:0", "--metrics", "0.0.0.0:0")


@pytest.mark.slow
def test_unusable_security_files_stop_the_daemon(files):
    (files / "empty").write_text("\n")
    serve = "agentd", "serve", "--listen", "127.0.0.1:0"
    assert "one token a line" in refusal(*serve, "--token-file", files / "empty")
    assert "PEM" in refusal(*serve, "--tls-cert", files / "server.crt", "--tls-key", files / "client.key")


def test_a_client_keeps_its_token_off_an_unencrypted_network():
    with pytest.raises(InvalidInput, match="unencrypted"):
        agentd_client.connect("0.0.0.0:1", token=ADMIN, patience=0)
