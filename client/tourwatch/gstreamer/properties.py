"""The element's properties, each declared once."""

import os
from dataclasses import dataclass, field, fields
from typing import Any

from tourwatch import Client, InvalidArgumentError, Pose, Tls
from tourwatch._transport.connection import DEFAULT_TARGET, DEFAULT_TIMEOUT
from tourwatch.gstreamer.bindings import GObject, Gst

_MUTABLE_READY = GObject.ParamFlags.READWRITE | Gst.PARAM_MUTABLE_READY
_MUTABLE_PLAYING = GObject.ParamFlags.READWRITE | Gst.PARAM_MUTABLE_PLAYING
_WRITE_ONLY = GObject.ParamFlags.WRITABLE  # so that neither gst-launch -v nor a pipeline graph shows it


def _declare_property(
    default: Any, description: str, flags: int = _MUTABLE_READY, bounds: tuple[float, ...] = ()
) -> Any:
    return field(default=default, repr=False, metadata={"spec": (description, *bounds, default, flags)})


@dataclass
class Properties:
    target: str = _declare_property(DEFAULT_TARGET, "The server's HOST:PORT")
    camera: str = _declare_property("", "The camera's id (required)")
    preset: str = _declare_property(
        "", "The preset in view, registered if it is new; empty to recognise it", _MUTABLE_PLAYING
    )
    pose: str = _declare_property(
        "", "PAN,TILT,ZOOM in ONVIF units, as a hint where there is no preset", _MUTABLE_PLAYING
    )
    discover: bool = _declare_property(True, "Switch discovery on for the camera when a frame has no preset")
    overlay: bool = _declare_property(False, "Draw the foreground and the boxes on the image", _MUTABLE_PLAYING)
    drop_quiet: bool = _declare_property(False, "Drop buffers that were processed and have no motion", _MUTABLE_PLAYING)
    attach_mask: bool = _declare_property(True, "Attach the mask, where GstAnalytics has segmentation")
    source: str = _declare_property("auto", "live (never wait past the latency), file (process every frame) or auto")
    latency: int = _declare_property(
        200, "Milliseconds that a live buffer may wait for its verdict", bounds=(1, 10_000)
    )
    timeout: float = _declare_property(DEFAULT_TIMEOUT, "Seconds that a file waits for the server", bounds=(0.1, 1e6))
    token: str = _declare_property("", "The bearer token; by default TOURWATCH_TOKEN", _WRITE_ONLY)
    tls: bool = _declare_property(False, "Use TLS; implied by the properties below")
    tls_ca: str = _declare_property("", "PEM file of the authority that signed the server's certificate")
    tls_cert: str = _declare_property("", "PEM file of the client's certificate, for mutual TLS")
    tls_key: str = _declare_property("", "PEM file of the client's key, for mutual TLS")
    tls_server_name: str = _declare_property("", "The name in the server's certificate, if it is not the target's host")

    @classmethod
    def get_param_specs(cls) -> dict[str, tuple[Any, ...]]:
        """For ``__gproperties__``."""
        return {
            entry.name.replace("_", "-"): (entry.type, entry.name, *entry.metadata["spec"]) for entry in fields(cls)
        }

    def validate(self) -> None:
        if not self.camera:
            raise InvalidArgumentError("the camera property is not set; give the camera an id, as in camera=gate")
        if self.source not in ("auto", "live", "file"):
            raise InvalidArgumentError(f"source is {self.source!r}; use auto, live or file")
        self.parse_hint()
        self.create_client(retry=False).close()

    def parse_hint(self) -> tuple[str | None, Pose | None]:
        preset, pose = self.preset, self.pose
        if preset or not pose:
            return preset or None, None
        try:
            return None, Pose(*(float(axis) if axis.strip() else None for axis in pose.split(",")))
        except (TypeError, ValueError):
            raise InvalidArgumentError(f"pose is {pose!r}; write PAN,TILT,ZOOM, as in 0.1,-0.2,0") from None

    def create_client(self, retry: bool) -> Client:
        tls = Tls(self.tls_ca or None, self.tls_cert or None, self.tls_key or None, self.tls_server_name or None)
        return Client(
            self.target,
            token=self.token or os.environ.get("TOURWATCH_TOKEN"),
            tls=self.tls if tls == Tls() else tls,
            timeout=self.timeout,
            retry=retry,
        )
