"""Prints the directory to put in GST_PLUGIN_PATH."""

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import grpc

import tourwatch

_BINDINGS = "tourwatch_gstreamer_bindings"


def get_plugin_directory() -> Path:
    """GStreamer runs a Python of its own, so the loader in this directory must locate the SDK and its dependencies."""
    packaged_directory = Path(__file__).resolve().parent / "plugin"
    sdk, dependencies = (Path(str(package.__file__)).resolve().parents[1] for package in (tourwatch, grpc))
    if sdk == dependencies:
        return packaged_directory
    # For example an editable install. Symlink the loader into the cache, beside a .path file naming the dependencies.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    directory = cache / "tourwatch" / f"plugin-{hashlib.sha256(f'{sdk}:{dependencies}'.encode()).hexdigest()[:12]}"
    loader = directory / "python" / "gsttourwatch.py"
    if not loader.exists():
        loader.parent.mkdir(parents=True, exist_ok=True)
        loader.with_suffix(".path").write_bytes(os.fsencode(dependencies))
        with suppress(FileExistsError):  # two pipelines may start at once
            loader.symlink_to(packaged_directory / "python" / loader.name)
    return directory


def are_bindings_hidden() -> bool:
    """GStreamer's Python takes its packages from the first python3 on the PATH, before any plug-in is loaded."""
    is_active = sys.prefix != sys.base_prefix and Path(shutil.which("python3") or "").parent.parent == Path(sys.prefix)
    return is_active and find_spec("gi") is None


def link_bindings() -> Path:
    """Lets this virtual environment import GStreamer's ``gi``, and no other package from outside it."""
    launcher = Path(shutil.which("gst-launch-1.0") or "/usr/bin/gst-launch-1.0")
    python = launcher.with_name(f"python{sysconfig.get_python_version()}")
    command = [str(python), "-I", "-c", "import gi; print(gi.__path__[0])"]
    bindings = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    # In a directory of its own, or installing PyGObject later would write through the link.
    directory = Path(sysconfig.get_path("purelib"), _BINDINGS)
    directory.mkdir(exist_ok=True)
    with suppress(FileExistsError):
        (directory / "gi").symlink_to(bindings)
    directory.with_suffix(".pth").write_text(_BINDINGS + "\n")
    return directory


if __name__ == "__main__":
    if are_bindings_hidden():
        try:
            print(f"Linked GStreamer's Python bindings into {link_bindings()}", file=sys.stderr)
        except (OSError, subprocess.CalledProcessError):
            print(
                "GStreamer will not find its Python bindings in this virtual environment. Install them for Python "
                f"{sysconfig.get_python_version()} and run this again, or deactivate the environment.",
                file=sys.stderr,
            )
    print(get_plugin_directory())
