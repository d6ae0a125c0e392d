"""Runs the servers and the load. The measured server has one core, and the rest share another."""

import ctypes
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

MEASURED_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]
AGENT_COUNTS = (3, 20, 200)
START_SECONDS = 60
STOP_SECONDS = 3
LIBC = ctypes.CDLL(None)


def cpu_seconds(pid: int) -> float:
    """Returns the CPU time of all of a process's threads so far, to the nanosecond."""
    clock = ctypes.c_int()
    if error := LIBC.clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


@dataclass
class Server:
    port: int
    pid: int
    config: Path
    # Set for a server that uses TLS.
    ca_file: Path | None = None

    @property
    def url(self) -> str:
        return f"{'https' if self.ca_file else 'http'}://127.0.0.1:{self.port}"

    def megabytes(self, field: str = "VmRSS") -> float:
        """Returns the current resident memory, or the peak if `field` is `VmHWM`."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.pid)


@dataclass
class Load:
    requests: int
    seconds: float
    p50_ms: float
    p99_ms: float
    errors: int

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(port: int, path: str) -> bool:
    """Whether the server has started. nginx has no such path, and its error counts."""
    with suppress(ConnectionError), closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status != HTTPStatus.SERVICE_UNAVAILABLE
    return False


@contextmanager
def serving(
    command: list[str],
    config: str,
    port: int,
    core: int,
    env: dict[str, str] | None = None,
    probe: str = "/readyz",
) -> Iterator[Server]:
    """Runs a server on one core. The path of its config file is appended to the command."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "config")
        path.write_text(config)
        pinned = ["taskset", "-c", str(core), *command, str(path)]
        environment = {**os.environ, "RUST_LOG": "warn", **(env or {})}
        process = subprocess.Popen(pinned, cwd=folder, env=environment)
        try:
            deadline = time.monotonic() + START_SECONDS
            while not answers(port, probe):
                if process.poll() is not None:
                    raise RuntimeError(f"{command[0]} exited with {process.returncode}")
                if time.monotonic() > deadline:
                    raise TimeoutError(f"{command[0]} did not start in {START_SECONDS} s")
                time.sleep(0.01)
            yield Server(port, process.pid, path)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)
            process.kill()
            process.wait()


@contextmanager
def certificates() -> Iterator[Path]:
    """Gives a folder with `ca.pem`, and a `server.pem` and `server.key` for loopback."""
    with tempfile.TemporaryDirectory() as folder:
        new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
        for arguments in (
            "-subj /CN=ca -keyout ca.key -out ca.pem",
            "-subj /CN=localhost -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key "
            "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1",
        ):
            command = f"{new} {arguments}".split()
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        yield Path(folder)


@contextmanager
def nginx(
    locations: str, core: int, upstreams: str = "", tls: Path | None = None
) -> Iterator[Server]:
    port = free_port()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    listen = f"listen 127.0.0.1:{port} backlog=4096"
    if tls:
        listen += f" ssl; ssl_certificate {tls}/server.pem; ssl_certificate_key {tls}/server.key"
    config = f"""
        load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;
        daemon off; master_process off; pid nginx.pid; error_log stderr error;
        events {{ worker_connections 8192; }}
        http {{
            access_log off; log_not_found off;
            default_type application/json; keepalive_requests 100000000;
            client_max_body_size 4m; client_body_buffer_size 2m;
            {" ".join(f"{kind}_temp_path .;" for kind in kinds)}
            {upstreams}
            server {{ {listen}; {locations} }}
        }}"""
    with serving(["nginx", "-e", "stderr", "-p", ".", "-c"], config, port, core) as server:
        yield Server(port, server.pid, server.config, tls and tls / "ca.pem")


def upstream(tls: Path | None = None) -> Any:
    """Starts a System One server and agents, all with fixed replies. `tls` holds certificates."""

    def reading(path: str, reply: Any, pause: float = 0) -> str:
        text = json.dumps(reply, separators=(",", ":"))
        # nginx accepts at most 4 KB in one argument.
        echoes = "".join(f"echo -n '{text[at : at + 4000]}';" for at in range(0, len(text), 4000))
        sleep = f"echo_sleep {pause};" if pause else ""
        return f"location = {path} {{ echo_read_request_body; {sleep} {echoes} }}"

    def at_once(path: str, reply: Any) -> str:
        return f"location = {path} {{ return 200 '{json.dumps(reply)}'; }}"

    def decision(answers: dict[str, Any]) -> dict[str, Any]:
        usage = {"input_tokens": 371, "output_tokens": 52}
        return {"model": "fixed", "usage": usage, "answers": answers}

    def choice(count: int) -> dict[str, Any]:
        probabilities = {f"a{n}": 0.0005 if n else 0.9 for n in range(count)}
        return decision(
            {"agent": {"type": "choice", "choice": "a0", "probabilities": probabilities}}
        )

    def yes_no(count: int, yeses: int) -> dict[str, Any]:
        each = {f"a{n}": {"type": "noul", "noul": 0.9 if n < yeses else 0.1} for n in range(count)}
        return decision(each)

    answer = {"answer": "Your refund is on its way."}
    locations = [
        at_once("/agent", answer),
        at_once("/model", choice(3)),
        reading("/agent/reading", answer),
        reading("/agent/100ms", answer, 0.1),
        reading("/agent/1s", answer, 1),
        reading("/agent/3s", answer, 3),
        "location = /agent/escapes { default_type text/plain; echo_duplicate 1000000 '\x01'; }",
        reading("/model/all-of-20", yes_no(20, 20)),
        *(reading(f"/model/choice-{count}", choice(count)) for count in AGENT_COUNTS),
        *(reading(f"/model/threshold-{count}", yes_no(count, 1)) for count in AGENT_COUNTS),
    ]
    return nginx("\n".join(locations), LOAD_CORE, tls=tls)


def baseline(target: Server) -> Any:
    """Starts nginx as a plain one-hop proxy, with connections kept alive."""
    reuse = "keepalive 64; keepalive_requests 100000000;"
    pool = f"upstream u {{ server 127.0.0.1:{target.port}; {reuse} }}"
    proxy = f"proxy_pass {urlsplit(target.url).scheme}://u/agent; proxy_http_version 1.1;"
    proxy += 'proxy_set_header Connection "";'
    return nginx(f"location = /route {{ {proxy} }}", MEASURED_CORE, pool)


def router_binary() -> str:
    return os.path.abspath(os.environ["DECISION_ROUTER_BIN"])


def router(
    target: Server,
    model: str | None = "/model",
    agent: str = "/agent",
    agents: int = 3,
    settings: str = "",
    env: dict[str, str] | None = None,
    binary: str | None = None,
    probe: str = "/readyz",
) -> Any:
    """Starts the router with metrics on, the cache off and the log level at `warn`.

    `model` is the path of a remote model at `target`, or `None` for the local model.
    """
    port, base = free_port(), target.url
    config = f"""
        server.listen = "127.0.0.1:{port}"
        cache.ttl_secs = 0
        {settings}
        [[models]]
    """
    if model is None:
        config += 'kind = "local"'
    else:
        config += f"""
            kind = "systemone"
            url = "{base}{model}"
            max_options = 255
            max_questions = 255
        """
    for n in range(agents):
        config += f"""
            [[agents]]
            name = "a{n}"
            description = "Invoices, refunds and payments of the customers in region {n}"
            url = "{base}{agent}"
        """
    command = [os.path.abspath(binary or router_binary()), "serve", "--config"]
    if target.ca_file:
        env = {"SSL_CERT_FILE": str(target.ca_file), **(env or {})}
    return serving(command, config, port, MEASURED_CORE, env, probe)


def wrk(
    server: Server,
    body: Any,
    seconds: int,
    connections: int = 32,
    pause_ms: int = 0,
    path: str = "/route",
) -> Load:
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(body, file)
        file.flush()
        script, url = Path(__file__).with_name("post.lua"), f"http://127.0.0.1:{server.port}{path}"
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", str(script), url]
        env = {**os.environ, "BODY": file.name, "PAUSE_MS": str(pause_ms)}
        output = subprocess.check_output(command, env=env, text=True)
    load = Load(**json.loads(output.splitlines()[-1]))
    if load.errors:
        raise RuntimeError(f"{load.errors} of {load.requests} requests failed")
    return load
