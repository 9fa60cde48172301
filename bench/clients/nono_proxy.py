"""nono's proxy alone, ending TLS and adding the credential. It writes its variables to `nono.json`."""

import json
import sys
import time
from pathlib import Path

import nono_py  # type: ignore[import-not-found]

port, host, upstream_ca = sys.argv[1:]
route = nono_py.RouteConfig(
    "api",
    f"https://{host}",
    credential_key="env://API_KEY",
    env_var="SENT_KEY",
    endpoint_rules=[("GET", "/**")],
    tls_ca=upstream_ca,
)
config = nono_py.ProxyConfig(
    ["localhost"], [route], bind_port=int(port), intercept_ca_dir=str(Path.cwd())
)
proxy = nono_py.start_proxy(config)
Path("nono.json").write_text(json.dumps(proxy.env_vars() | proxy.credential_env_vars()))
while True:
    time.sleep(1)
    proxy.drain_audit_events()
