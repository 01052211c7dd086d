"""Credentials, deadlines and restarts. A daemon takes seconds to start, so both languages share each one."""

import signal
import subprocess
from contextlib import ExitStack

import pytest
import trustme

from agentd_client import EpisodeLost, InvalidInput, NotAllowed, TimedOut, Unauthenticated, Unreachable
from agentd_client.records import Mode
from clients.builds import TYPESCRIPT
from clients.programs import LANGUAGES, Driver, program
from support import Daemon

ADMIN, PLAYER = "admin-0123456789abcdef", "player-0123456789abcdef"


def test_tokens_over_mutual_tls(tmp_path):
    authority = trustme.CA()
    issued = authority.issue_cert("localhost", "127.0.0.1")
    files = {name: tmp_path / name for name in ("ca", "certificate", "key")}
    for file, pem in zip(
        files.values(), [authority.cert_pem, *issued.cert_chain_pems, issued.private_key_pem], strict=True
    ):
        pem.write_to_path(file)
    trustme.CA().cert_pem.write_to_path(tmp_path / "stranger")
    (tmp_path / "admin").write_text(ADMIN)
    (tmp_path / "player").write_text(PLAYER)
    flags = ["--tls-cert", files["certificate"], "--tls-key", files["key"], "--client-ca", files["ca"]]
    flags += ["--token-file", tmp_path / "admin", "--act-token-file", tmp_path / "player"]

    with Daemon(tmp_path, *flags) as daemon:
        address = daemon.address.replace("127.0.0.1", "localhost")
        for language in LANGUAGES:
            with Driver(language) as client:
                for options in ({}, {"ca": files["ca"]}, files | {"ca": tmp_path / "stranger"}):
                    with pytest.raises(Unreachable, match="TLS settings"):
                        client.connect(address, options | {"patienceMs": 0})
                for token in ("", ADMIN[:-1]):
                    client.connect(address, files | {"token": token})
                    with pytest.raises(Unauthenticated):
                        client.agent("hopper")
                client.connect(f"tls://{daemon.address}", files | {"token": f"\ufeff{ADMIN}\r\n"})
                client.create(language, "three", "three", "q", {}, "0")

            variables = {f"AGENTD_{name.upper()}": str(file) for name, file in files.items()}
            with Driver(language, variables | {"AGENTD_SERVER": address, "AGENTD_TOKEN": PLAYER}) as client:
                client.connect("", {})
                client.agent(language)
                client.stream(Mode.EVALUATE, 1)
                assert [client.start(0)] == client.act([0])
                with pytest.raises(NotAllowed, match="only act"):
                    client.stream(Mode.LEARN, 1)


def test_an_ip_address_must_be_in_the_certificate(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca")
    # The second is the name that the TypeScript client sends in place of an address.
    authority.issue_cert("localhost", "unnamed.invalid").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    with Daemon(tmp_path, "--tls-cert", tmp_path / "pem", "--tls-key", tmp_path / "pem") as daemon:
        for language in LANGUAGES:
            with Driver(language) as client:
                client.connect(daemon.address.replace("127.0.0.1", "localhost"), {"ca": tmp_path / "ca"})
                with pytest.raises(Unreachable, match="TLS settings"):
                    client.connect(daemon.address, {"ca": tmp_path / "ca", "patienceMs": 0})


def test_node_takes_the_reset_that_follows_unanswered_pings_for_a_lost_connection():
    """A daemon sends it only after half a minute, so this server sends it at once."""
    script = f"""
        import http2 from "node:http2";
        import {{ connect }} from "{(TYPESCRIPT / "dist/src/index.js").as_uri()}";
        const server = http2.createServer().on("stream", (stream, headers) => {{
          stream.on("error", () => {{}});
          if (!headers[":path"].includes("Health")) return stream.close(http2.constants.NGHTTP2_ENHANCE_YOUR_CALM);
          stream.respond({{ "content-type": "application/grpc" }}, {{ waitForTrailers: true }});
          stream.on("wantTrailers", () => stream.sendTrailers({{ "grpc-status": 0 }})).end(Buffer.alloc(5));
        }});
        await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
        const host = await connect(`127.0.0.1:${{server.address().port}}`);
        await host.agent("any").catch((error) => console.log(error.name, error.message));
        process.exit();
    """
    node, _ = program("typescript", "driver")
    printed = subprocess.check_output([node, "--input-type=module", "--eval", script], text=True, timeout=60)
    assert printed.startswith("Unreachable") and "blocked" in printed


def test_unusable_options_are_refused(client, daemon, tmp_path):
    (tmp_path / "file").write_text("text")
    for address, options, cause in [
        (daemon.address.replace("127.0.0.1", "0.0.0.0"), {"token": ADMIN}, "unencrypted"),
        (daemon.address, {"token": "two words"}, "without spaces"),
        (daemon.address, {"ca": tmp_path / "absent"}, "cannot read .*absent"),
        (daemon.address, {"certificate": tmp_path / "file"}, "go together"),
        *((address, {}, "HOST:PORT") for address in ("localhost", ":1", "localhost:70000", "unix:")),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            client.connect(address, options)


def test_hangs_crashes_and_restarts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unix")
    with Daemon(folder, listen=f"unix:{folder}/socket") as daemon, ExitStack() as stack:

        def playing(language, name, **options):
            client = stack.enter_context(Driver(language))
            client.connect(daemon.address, {})
            client.create(f"{language}-{name}", "three", "three", "q", {}, "0")
            client.stream(Mode.LEARN, 1)
            client.start(0)
            client.step(1, 1)
            client.save(0)
            client.connect(daemon.address, options)
            client.agent(f"{language}-{name}")
            client.stream(Mode.LEARN, 1)
            client.start(0)
            client.step(1, 1)
            return client

        hasty, absent, patient, idle = (
            [playing(language, name, **options) for language in LANGUAGES]
            for name, options in [("a", {"timeoutMs": 1500}), ("b", {"patienceMs": 0}), ("c", {}), ("d", {})]
        )

        daemon.process.send_signal(signal.SIGSTOP)
        for client in hasty:
            with pytest.raises(TimedOut, match="next start reconnects"):
                client.step(0, 0)
            with pytest.raises(TimedOut, match="no answer within 1500 ms"):
                client.steps()

        daemon.kill()
        for client in absent:
            with pytest.raises(EpisodeLost, match="resumes from its last save") as lost:
                client.step(0, 0)
            assert lost.value.steps is None

        daemon.start()
        for client in patient:
            with pytest.raises(EpisodeLost, match="stands at step 1") as lost:
                client.step(0, 0)
            assert lost.value.steps == 1
            with pytest.raises(EpisodeLost, match="call start"):
                client.step(0, 0)
        for client in patient + idle:
            client.start(0)
            client.step(1, 1, True)
            assert client.steps() == 2
        for client in hasty:
            client.start(0)
