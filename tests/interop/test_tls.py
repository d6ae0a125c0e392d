"""Tests of `[tls]` against an OpenSSL server that demands a client certificate."""

import select
import shutil
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread

import pytest
import tomli_w

from harness import installs
from harness.processes import running
from harness.recorder import recording
from harness.router import binary


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """A folder with a CA, a server certificate, and client certificates in many formats."""
    folder = tmp_path_factory.mktemp("pki")
    program = installs.debian("openssl", "openssl")

    def openssl(arguments):
        subprocess.run([program, *arguments.split()], cwd=folder, check=True, capture_output=True)

    def issue(name, signer, extensions=None):
        openssl(f"req -new -key {name}.key -subj /CN={name} -out {name}.csr")
        by = f"-CA {signer}.crt -CAkey {signer}.key" if signer else f"-signkey {name}.key"
        if extensions:
            (folder / "extensions").write_text(extensions)
            by += " -extfile extensions"
        openssl(f"x509 -req -in {name}.csr -days 2 {by} -out {name}.crt")

    def join(name, *parts):
        (folder / name).write_text("".join((folder / part).read_text() for part in parts))

    # These files start with an EC PARAMETERS section, and hold a SEC1 key.
    for name in ["ca", "other", "middle", "server", "ec", "chained", "stranger"]:
        openssl(f"ecparam -name prime256v1 -genkey -out {name}.key")
    openssl("genrsa -traditional -out rsa.key 2048")
    openssl("genpkey -algorithm ed25519 -out ed.key")
    authority, client = "basicConstraints=critical,CA:TRUE", "extendedKeyUsage=clientAuth"
    issue("ca", None, authority)
    issue("other", None, authority)
    issue("middle", "ca", authority)
    issue("server", "ca", "subjectAltName=IP:127.0.0.1")
    issue("ec", "ca", client)
    issue("ed", "ca", client)
    issue("chained", "middle", client)
    issue("stranger", "other", client)
    # Without extensions, OpenSSL before 3.2 writes a version 1 certificate.
    issue("rsa", "ca")
    openssl("pkey -in rsa.key -out rsa-pkcs8.key")
    openssl("pkey -in ec.key -out ec-pkcs8.key")
    openssl("pkey -in ec.key -aes128 -passout pass:word -out locked.key")
    openssl("rsa -in rsa.key -traditional -aes128 -passout pass:word -out locked-rsa.key")
    openssl("genrsa -out weak.key 1024")
    openssl("x509 -in ca.crt -outform der -out ca.der")
    openssl("pkcs12 -export -in ec.crt -inkey ec.key -passout pass:word -out ec.p12")
    openssl("pkcs12 -in ec.p12 -nodes -passin pass:word -out from-p12.pem")
    join("bundle.crt", "other.crt", "ca.crt")
    join("chain.crt", "chained.crt", "middle.crt")
    join("reversed.crt", "middle.crt", "chained.crt")
    join("both.pem", "chained.key", "chain.crt")
    for name in ["ca.crt", "ec.crt", "ec-pkcs8.key"]:
        text = (folder / name).read_text().strip()
        (folder / f"windows-{name}").write_text(text, encoding="utf-8-sig", newline="\r\n")
    (folder / "cut.key").write_text((folder / "rsa.key").read_text()[:600])
    (folder / "one-line.key").write_text((folder / "rsa.key").read_text().replace("\n", " ") + "x")
    (folder / "junk.crt").write_text((folder / "ca.crt").read_text().replace("MII", "AAA", 1))
    return folder


def settings(pki, ca="ca.crt", cert=None, key=None):
    files = {"ca_file": ca, "client_cert_file": cert, "client_key_file": key}
    return {setting: str(pki / name) for setting, name in files.items() if name}


def respond(call):
    """Acts as a token endpoint, a model, an agent card and an agent."""
    if call.path == "/token":
        return {"access_token": "a-long-token"}
    if call.path == "/model":
        questions = call.body["questions"]
        return {"answers": {name: {"type": "choice", "choice": "a"} for name in questions}}
    if call.path.endswith(".json"):
        return {"name": "carded", "url": "https://127.0.0.1/rpc", "protocolVersion": "0.3.0"}
    return "over TLS"


@contextmanager
def secure_server(pki, version=ssl.TLSVersion.TLSv1_3, clients=ssl.CERT_REQUIRED):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pki / "server.crt", pki / "server.key")
    context.load_verify_locations(pki / "ca.crt")
    context.verify_mode, context.maximum_version = clients, version
    with recording(respond, context) as server:
        yield server


def model(server, **fields):
    return {"kind": "systemone", "model": "m", "url": f"{server.url}/model", **fields}


def call_agent(start_router, server, tls):
    router = start_router(tls=tls, models=[model(server)])
    router.register("a", server.url)
    return router.http.post("/route", json={"input": "hi", "agent": "a"}).json()


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_agents_cards_models_and_token_endpoints_get_the_certificate(pki, start_router, version):
    with secure_server(pki, version) as server:
        oauth2 = {"token_url": f"{server.url}/token", "client_id": "id", "client_secret": "hush"}
        tls = settings(pki, cert="ec.crt", key="ec.key")
        router = start_router(tls=tls, models=[model(server, oauth2=oauth2)])
        router.register("b", server.url, protocol="a2a")
        router.register("a", f"{server.url}/a", oauth2=oauth2)
        assert router.route("hi")["output"] == "over TLS"
        paths = [call.path for call in server.calls]
        assert paths == ["/.well-known/agent-card.json", "/token", "/model", "/token", "/a"]


@pytest.mark.parametrize(
    ("ca", "cert", "key"),
    [
        ("bundle.crt", "rsa.crt", "rsa.key"),
        ("ca.crt", "rsa.crt", "rsa-pkcs8.key"),
        ("ca.crt", "ed.crt", "ed.key"),
        ("windows-ca.crt", "windows-ec.crt", "windows-ec-pkcs8.key"),
        ("ca.crt", "chain.crt", "chained.key"),
        ("ca.crt", "reversed.crt", "chained.key"),
        ("ca.crt", "both.pem", None),
        ("ca.crt", "both.pem", "both.pem"),
        ("ca.crt", "from-p12.pem", None),
    ],
)
def test_files_work_as_people_save_them(pki, start_router, ca, cert, key):
    with secure_server(pki) as server:
        reply = call_agent(start_router, server, settings(pki, ca, cert, key))
        assert reply.get("output") == "over TLS", reply


def test_the_extra_ca_is_trusted_beside_those_of_the_system(pki, start_router):
    with secure_server(pki, clients=ssl.CERT_NONE) as server:
        for system, extra in [("ca.crt", "other.crt"), ("other.crt", "ca.crt")]:
            env = {"SSL_CERT_FILE": str(pki / system)}
            router = start_router(env, tls=settings(pki, extra), models=[model(server)])
            router.register("a", server.url)
            assert router.route("hi", agent="a")["output"] == "over TLS"


@pytest.mark.parametrize(
    ("ca", "client", "advice"),
    [
        (None, None, "add the server's CA to tls.ca_file"),
        ("other.crt", "ec", "add the server's CA to tls.ca_file"),
        ("ca.crt", None, "tls.client_cert_file"),
        ("ca.crt", "stranger", "does not trust tls.client_cert_file"),
    ],
)
def test_a_failed_handshake_names_the_setting(pki, start_router, ca, client, advice):
    # In TLS 1.3 the refusal comes after the request was sent, and a reset may overtake it.
    with secure_server(pki, ssl.TLSVersion.TLSv1_2) as server:
        files = [f"{client}.crt", f"{client}.key"] if client else []
        error = call_agent(start_router, server, settings(pki, ca, *files))["results"][0]["error"]
        assert error["code"] == "agent_unreachable"
        assert advice in error["message"]
        assert server.calls == []


@pytest.mark.parametrize(
    ("files", "setting", "cause"),
    [
        (["absent.crt"], "ca_file", "cannot be read: No such file"),
        (["ca.der"], "ca_file", "holds no PEM certificate"),
        (["junk.crt"], "ca_file", "other than X.509"),
        ([None, "ec.p12"], "client_cert_file", "PKCS#12"),
        ([None, "ec.crt"], "client_cert_file", "set client_key_file"),
        ([None, "ec.key", "ec.crt"], "client_cert_file", "holds no PEM certificate"),
        ([None, None, "ec.key"], "client_key_file", "needs client_cert_file"),
        ([None, "ec.crt", "rsa.key"], "client_key_file", "belongs to no certificate"),
        ([None, "ec.crt", "locked.key"], "client_key_file", "encrypted"),
        ([None, "rsa.crt", "locked-rsa.key"], "client_key_file", "encrypted"),
        ([None, "rsa.crt", "cut.key"], "client_key_file", "damaged"),
        ([None, "rsa.crt", "one-line.key"], "client_key_file", "damaged"),
        ([None, "rsa.crt", "weak.key"], "client_key_file", "2048 bits"),
    ],
)
def test_a_bad_file_stops_start_up_and_is_named(pki, tmp_path, files, setting, cause):
    error = refusal(tmp_path, settings(pki, *files))
    assert f"tls.{setting} " in error
    assert cause in error
    assert "MII" not in error


def test_a_key_in_place_of_its_path_is_not_quoted(pki, tmp_path):
    tls = {**settings(pki, cert="rsa.crt"), "client_key_file": (pki / "rsa.key").read_text()}
    error = refusal(tmp_path, tls)
    assert "tls.client_key_file must be the path of a file" in error
    assert "MII" not in error
    tls["client_key_file"] = "".join(tls["client_key_file"].splitlines()[1:-1])
    error = refusal(tmp_path, tls)
    assert "tls.client_key_file cannot be read" in error
    assert "MII" not in error


def refusal(folder, tls):
    (folder / "router.toml").write_text(tomli_w.dumps({"tls": tls}))
    command = [binary(), "serve", "--config", "router.toml", "--listen", "127.0.0.1:0"]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    assert ran.returncode == 2, ran.stderr
    return ran.stderr


def test_a_reload_reads_renewed_files(pki, start_router, tmp_path):
    def install(name):
        for suffix in ["crt", "key"]:
            shutil.copy(pki / f"{name}.{suffix}", tmp_path / f"client.{suffix}")

    install("stranger")
    tls = settings(pki, cert=tmp_path / "client.crt", key=tmp_path / "client.key")
    with secure_server(pki, ssl.TLSVersion.TLSv1_2) as server:
        router = start_router(tls=tls, models=[model(server, retries=0)])
        for name in "ab":
            router.register(name, server.url)
        assert "does not trust" in router.http.post("/route", json={"input": "hi"}).text
        assert router.http.post("/config/reload").json()["changed"] == []
        install("ec")
        assert router.http.post("/config/reload").json()["changed"] == ["tls"]
        assert router.route("hi")["output"] == "over TLS"


def test_calls_do_not_queue_behind_a_servers_limit_on_http2_streams(pki, start_router, agent):
    script = Path(__file__).parent / "agents/http2_server.mjs"
    node, calls = installs.debian("node", "nodejs"), 25
    with running([node, script, pki / "server.crt", pki / "server.key", str(calls)]) as server:
        port = server.wait_for(r"listening on port (\d+)")[1]
        router = start_router(tls=settings(pki), models=[model(agent)])
        router.register("a", f"https://127.0.0.1:{port}/together", timeout_ms=10_000)
        router.register("first", f"https://127.0.0.1:{port}/")
        # The calls that follow find a connection that is already open.
        router.route("hi", agent="first")
        with ThreadPoolExecutor(calls) as threads:
            outputs = threads.map(lambda _: router.route("hi", agent="a")["output"], range(calls))
            assert list(outputs) == ["ok"] * calls


class Tunnel(StreamRequestHandler):
    """A proxy's side of CONNECT. It records each request's head in the server's `heads`."""

    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n")).decode()
        self.server.heads.append(head)
        port = int(head.split()[1].removeprefix("127.0.0.1:"))
        with socket.create_connection(("127.0.0.1", port)) as server:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {server: self.connection, self.connection: server}
            while ready := select.select(list(other), [], [], 10)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                other[ready[0]].sendall(data)


def test_the_certificates_work_through_a_proxy_whose_password_stays_there(pki, start_router):
    with secure_server(pki) as server, ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.heads, proxy.timeout, proxy.daemon_threads = [], 30, True
        Thread(target=proxy.handle_request, daemon=True).start()
        router = start_router(
            tls=settings(pki, cert="ec.crt", key="ec.key"),
            server={"agent_proxy": f"http://me:word@127.0.0.1:{proxy.server_address[1]}"},
            models=[model(server)],
        )
        router.register("a", server.url)
        assert router.route("hi", agent="a")["output"] == "over TLS"
        assert "Basic bWU6d29yZA==" in proxy.heads[0]
        assert "bWU6d29yZA" not in str(server.calls[-1].headers)
