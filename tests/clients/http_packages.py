"""Writes one small package for each of pip, npm and cargo below `files`, as registries serve them."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile
from pathlib import Path


def put(path: str, content: str | bytes) -> None:
    file = Path("files", path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)


def tarball(files: dict[str, str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


wheel = io.BytesIO()
with zipfile.ZipFile(wheel, "w") as archive:
    archive.writestr("greet.py", "print('hello from pip')")
    archive.writestr(
        "greet-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n"
    )
    archive.writestr("greet-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
    archive.writestr("greet-1.0.dist-info/RECORD", "")
name, digest = "greet-1.0-py3-none-any.whl", hashlib.sha256(wheel.getvalue()).hexdigest()
put(name, wheel.getvalue())
link = f'<a href="https://files.pythonhosted.org/{name}#sha256={digest}">{name}</a>'
put("simple/greet/index.html", f"<!DOCTYPE html>{link}")

manifest = {"name": "@scope/greet", "version": "1.0.0"}
package = tarball(
    {
        "package/package.json": json.dumps(manifest),
        "package/index.js": "console.log('hello from npm')",
    }
)
put("greet.tgz", package)
integrity = "sha512-" + base64.b64encode(hashlib.sha512(package).digest()).decode()
dist = {"tarball": "https://registry.npmjs.org/greet.tgz", "integrity": integrity}
versions = {"1.0.0": {**manifest, "dist": dist}}
put(
    "@scope/greet", json.dumps({**manifest, "dist-tags": {"latest": "1.0.0"}, "versions": versions})
)

crate = tarball(
    {
        "greet-1.0.0/Cargo.toml": '[package]\nname = "greet"\nversion = "1.0.0"\n',
        "greet-1.0.0/src/lib.rs": "// hello from cargo\n",
    }
)
put("crates/greet/1.0.0/download", crate)
put("config.json", json.dumps({"dl": "https://static.crates.io/crates"}))
entry = {"name": "greet", "vers": "1.0.0", "deps": [], "features": {}}
put("gr/ee/greet", json.dumps({**entry, "cksum": hashlib.sha256(crate).hexdigest()}))
