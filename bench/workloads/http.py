"""Requests and a download through the HTTP door, beside mitmproxy, sandbox-runtime and nono."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import models, process, tools
from harness.bench import Bench, Size, require
from harness.doorward import Site
from harness.report import Figure, Target, ratio

KEY = "held-by-the-proxy-7373"
REPLY = '{"id":7,"status":"shipped"}'
DOWNLOAD = Size("download-mb", 1000, quick=100, help="the size of the download")
SIZES = [DOWNLOAD]


def install_python_peers() -> Path:
    """mitmproxy needs Python 3.12, which conda-forge has."""
    prefix = tools.PEERS / "proxies"
    if not (prefix / "bin/mitmdump").exists():
        tools.call(
            "micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "python=3.12", "pip"
        )
        tools.call(prefix / "bin/pip", "install", "--quiet", "mitmproxy==12.3.1", "nono-py==0.16.0")
    return prefix


def install_sandbox_runtime() -> Path:
    prefix, package = tools.PEERS / "sandbox-runtime", "@anthropic-ai/sandbox-runtime"
    if not (prefix / "node_modules" / package).exists():
        options = ["--silent", "--no-audit", "--no-fund", "--ignore-scripts"]
        tools.call("npm", "install", "--prefix", prefix, *options, f"{package}@0.0.78")
    return prefix / "node_modules" / package


NODE = tools.debian("node", package="npm")
CURL = tools.debian("curl", package="curl")
OPENSSL = tools.debian("openssl", package="openssl")
PROXIES = tools.tool("proxies", install_python_peers)
SANDBOX_RUNTIME = tools.tool("sandbox-runtime", install_sandbox_runtime)
NEEDS = [tools.DOORWARD, models.NGINX, NODE, CURL, OPENSSL, PROXIES, SANDBOX_RUNTIME]


@dataclass
class Way:
    """How a client reaches the host."""

    host: str
    ca: Path
    proxy: str | None = None
    key: str = "made-up"
    answered: int = 0

    def rate(self, seconds: int) -> float:
        load = {"host": self.host, "ca": str(self.ca), "proxy": self.proxy, "expect": REPLY}
        given = json.dumps(load | {"connections": 64, "seconds": seconds})
        command = [
            "env",
            f"SENT_KEY={self.key}",
            NODE.path,
            str(tools.BENCH / "clients/tunnels.mjs"),
        ]
        result = json.loads(process.output([*command, given], self.ca.parent))
        self.answered += result["answered"]
        return float(result["rate"])

    def download(self, size: int) -> float:
        """In MB a second."""
        command = [CURL.path, "-sSf", "--http1.1", "--cacert", str(self.ca), "-o", "/dev/null"]
        command += ["--proxy", self.proxy or "", "-H", f"Authorization: Bearer {self.key}"]
        command += ["-w", "%{size_download} %{time_total}", f"https://{self.host}/large"]
        got, seconds = process.output(command, self.ca.parent).split()
        require(int(got) == size, f"{got} bytes came, not {size}")
        return size / float(seconds) / 1e6


@contextmanager
def host(folder: Path, size: int) -> Iterator[Way]:
    """nginx with TLS, which answers only those who have the credential."""
    make = [OPENSSL.path, "req", "-x509", "-nodes", "-newkey", "ec"]
    make += ["-pkeyopt", "ec_paramgen_curve:P-256"]
    process.output([*make, "-subj", "/CN=ca", "-keyout", "ca.key", "-out", "ca.pem"], folder)
    make += ["-subj", "/CN=localhost", "-keyout", "host.key", "-out", "host.pem"]
    make += ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=DNS:localhost"]
    process.output([*make, "-addext", "basicConstraints=CA:FALSE"], folder)
    with (folder / "large").open("wb") as file:
        file.truncate(size)
    port = process.free_port()
    server = f"""server {{
        listen {process.HOST}:{port} ssl; ssl_protocols TLSv1.3;
        ssl_certificate {folder}/host.pem; ssl_certificate_key {folder}/host.key;
        if ($http_authorization != "Bearer {KEY}") {{ return 401; }}
        location = /large {{ root {folder}; default_type application/octet-stream; }}
        location / {{ default_type application/json; return 200 '{REPLY}'; }}
    }}"""
    with models.nginx(folder, "return 404;", server):
        yield Way(f"localhost:{port}", folder / "ca.pem", key=KEY)


@contextmanager
def mitmproxy(folder: Path, direct: Way) -> Iterator[Way]:
    port = process.free_port()
    command = [f"{PROXIES.path}/bin/mitmdump", "-q", "--listen-host", process.HOST, "-p", str(port)]
    command += [
        "--set",
        f"confdir={folder}",
        "--set",
        f"ssl_verify_upstream_trusted_ca={direct.ca}",
    ]
    command += ["--modify-headers", f"/~q/Authorization/Bearer {KEY}"]
    with process.serving(command, port, folder):
        yield Way(direct.host, folder / "mitmproxy-ca-cert.pem", f"http://{process.HOST}:{port}")


@contextmanager
def sandbox_runtime(folder: Path, direct: Way) -> Iterator[Way]:
    port, script = process.free_port(), tools.BENCH / "harness/sandbox_runtime.mjs"
    command = [NODE.path, str(script), SANDBOX_RUNTIME.path, str(port), str(direct.ca)]
    with process.serving(command, port, folder, {"API_KEY": KEY}):
        yield Way(direct.host, folder / "ca.pem", f"http://{process.HOST}:{port}")


@contextmanager
def nono(folder: Path, direct: Way) -> Iterator[Way]:
    port, script = process.free_port(), tools.BENCH / "clients/nono_proxy.py"
    command = [f"{PROXIES.path}/bin/python", str(script), str(port), direct.host, str(direct.ca)]
    with process.serving(command, port, folder, {"API_KEY": KEY}):
        time.sleep(1)
        given = json.loads((folder / "nono.json").read_text())
        yield Way(
            direct.host, Path(given["SSL_CERT_FILE"]), given["HTTPS_PROXY"], given["SENT_KEY"]
        )


def measure(bench: Bench) -> Iterator[Figure]:
    size = bench.sizes[DOWNLOAD] * 10**6
    with ExitStack() as servers:
        direct, site = servers.enter_context(host(bench.folder(), size)), Site(bench.folder())
        grant = f"GET {direct.host}/*"
        policy = {
            "hosts": {
                direct.host: {
                    "url": f"https://{direct.host}",
                    "auth": {"bearer": {"env": "API_KEY"}},
                }
            },
            "roles": {"worker": {"http": [grant]}},
            "agents": {"worker": {"role": "worker"}},
            "rules": [
                {"name": "own", "http": [grant], "when": "has(args.query.all)", "action": "deny"}
            ],
        }
        variables = {"API_KEY": KEY, "SSL_CERT_FILE": str(direct.ca)}
        doorward = servers.enter_context(site.serving(policy, variables))
        (site.folder / "ca.pem").write_bytes(doorward.send("GET", "/ca.pem", {}, None))
        proxy = doorward.url.replace("//", f"//worker:{site.key('--agent', 'worker')}@")
        door = Way(direct.host, site.folder / "ca.pem", proxy)

        plain, through = bench.compare([direct, door], lambda way: way.download(size))
        memory = doorward.server.peak_megabytes()
        peers = {"mitmproxy": mitmproxy, "sandbox-runtime": sandbox_runtime, "nono": nono}
        ways = {"direct": direct, "Doorward": door}
        for name, start in peers.items():
            ways[name] = servers.enter_context(start(bench.folder(), direct))
        for way in ways.values():
            way.rate(1)
        rates = dict(
            zip(ways, bench.compare(ways.values(), lambda it: it.rate(bench.seconds)), strict=True)
        )
        require(site.events() >= 2 * door.answered, "a request or its result is not on record")
    for name, rate in rates.items():
        yield Figure(f"{name}, 64 connections", rate, "/s")
    faster = max(rates["mitmproxy"], rates["sandbox-runtime"])
    yield ratio(
        "rate against the faster of mitmproxy and sandbox-runtime",
        rates["Doorward"],
        faster,
        Target("at least", 2),
    )
    yield ratio("rate against nono", rates["Doorward"], rates["nono"], Target("at least", 1))
    yield Figure("download, direct", plain, "MB/s")
    yield Figure("download, through Doorward", through, "MB/s")
    yield ratio("download against direct", through, plain, Target("at least", 0.5))
    yield Figure("peak memory by the download's end", memory, "MB", Target("under", 100))
