"""What GStreamer's Python loader imports. Its interpreter need not be the one that the SDK was installed for."""

import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path


def _add_sdk_to_path() -> None:
    sdk = Path(__file__).resolve().parents[4]
    path_file = Path(__file__).with_suffix(".path")
    dependencies = Path(os.fsdecode(path_file.read_bytes())) if path_file.exists() else sdk
    if (dependencies / "grpc" / "_cython" / f"cygrpc{EXTENSION_SUFFIXES[0]}").exists():
        if str(dependencies) not in sys.path:
            sys.path.insert(0, str(dependencies))  # ahead of the system's protobuf, which may be too old
    elif find_spec("grpc") is None:
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        raise ImportError(f"GStreamer runs Python {version}; install the tourwatch SDK with that version of Python")
    sys.path.append(str(sdk))


_add_sdk_to_path()

from tourwatch.gstreamer.bindings import Gst  # noqa: E402
from tourwatch.gstreamer.element import Tourwatch  # noqa: E402

__gstelementfactory__ = ("tourwatch", Gst.Rank.NONE, Tourwatch)
