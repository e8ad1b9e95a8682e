"""The build backend: maturin, with the `jitperf` command, the shim and the C header added to its wheel.

maturin builds one crate, and its source distribution holds only what that crate needs.
"""

from __future__ import annotations

import base64
import hashlib
import json
import stat
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import maturin
from maturin import prepare_metadata_for_build_editable as prepare_metadata_for_build_editable
from maturin import prepare_metadata_for_build_wheel as prepare_metadata_for_build_wheel

HEADER = Path("capi/include/jitperf.h")
# Where each artefact of cargo's goes. The command carries a shim of its own; this one is for use by hand.
ARTEFACTS = {"jitperf": "scripts/jitperf", "libjitperf_preload.so": "data/lib/jitperf/libjitperf_preload.so"}
ROOT_FILES = ["Cargo.*", "LICENSE-*", "README.md", "pyproject.toml"]


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    name = maturin.build_wheel(wheel_directory, config_settings, metadata_directory)
    return complete(Path(wheel_directory, name))


def build_editable(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    name = maturin.build_editable(wheel_directory, config_settings, metadata_directory)
    return complete(Path(wheel_directory, name))


def build_sdist(sdist_directory: str, config_settings: Mapping[str, Any] | None = None) -> str:
    with tempfile.TemporaryDirectory() as directory:
        dist_info = Path(directory, prepare_metadata_for_build_wheel(directory, config_settings))
        name = f"{dist_info.stem}.tar.gz"
        with tarfile.open(Path(sdist_directory, name), "w:gz", dereference=True) as sdist:
            sdist.add(dist_info / "METADATA", f"{dist_info.stem}/PKG-INFO")
            for path in sorted(set(sources())):
                sdist.add(path, f"{dist_info.stem}/{path}")
    return name


def cargo(*arguments: str) -> list[Any]:
    """What a cargo command prints, as one JSON value a line."""
    return [json.loads(line) for line in subprocess.check_output(["cargo", *arguments]).splitlines()]


def sources() -> Iterator[Path]:
    """The root's own files and every crate: cargo refuses a workspace with a member missing."""
    for pattern in ROOT_FILES:
        yield from Path().glob(pattern)
    [workspace] = cargo("metadata", "--no-deps", "--format-version=1")
    for package in workspace["packages"]:
        crate = Path(package["manifest_path"]).parent.relative_to(workspace["workspace_root"])
        for path in crate.rglob("*"):
            generated = any(part == "target" or part.startswith((".", "__pycache__")) for part in path.parts)
            if path.is_file() and not generated and path.suffix != ".so":
                yield path


def build_artefacts() -> dict[str, Path]:
    """Builds as `cargo build --release` does, so that a checkout that has been built is not built again."""
    messages = cargo("build", "--release", "--message-format=json-render-diagnostics")
    built = {Path(file).name: Path(file) for message in messages for file in message.get("filenames", [])}
    return {place: built[name] for name, place in ARTEFACTS.items()}


def complete(wheel: Path) -> str:
    """Adds the files that maturin does not know of, and lists them in RECORD."""
    data = "-".join(wheel.name.split("-")[:2]) + ".data"
    additions = {f"{data}/{place}": path for place, path in build_artefacts().items()}
    additions["jitperf/include/jitperf.h"] = HEADER
    with zipfile.ZipFile(wheel) as archive:
        entries = [(info, archive.read(info)) for info in archive.infolist()]
    [(record_info, record)] = [entry for entry in entries if entry[0].filename.endswith(".dist-info/RECORD")]
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, path in additions.items():
            content = path.read_bytes()
            info = zipfile.ZipInfo(name, record_info.date_time)
            info.external_attr = (stat.S_IFREG | (0o644 if path == HEADER else 0o755)) << 16
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
            record = f"{name},sha256={digest},{len(content)}\n".encode() + record
        for info, content in entries:
            archive.writestr(info, record if info is record_info else content)
    return wheel.name


if __name__ == "__main__":  # scripts/release runs maturin itself, to build for other CPUs.
    complete(Path(sys.argv[1]))
