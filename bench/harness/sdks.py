"""The SDKs of this checkout, and the scripts in `clients/` that use them."""

import sys
from pathlib import Path

from harness import tools

SDKS, CLIENTS = tools.REPOSITORY / "sdk", tools.BENCH / "clients"


def build_typescript() -> Path:
    tools.call("npm", "install", "--no-audit", "--no-fund", "--prefix", SDKS / "typescript")
    return SDKS / "typescript/dist/index.js"


NODE = tools.debian("node", package="npm")
TYPESCRIPT = tools.tool("typescript-sdk", build_typescript)
NEEDS = [NODE, TYPESCRIPT]


def python(script: str) -> list[str]:
    return ["env", f"PYTHONPATH={SDKS}/python/src", sys.executable, str(CLIENTS / script)]


def typescript(script: str) -> list[str]:
    return [NODE.path, str(CLIENTS / script), TYPESCRIPT.path]
