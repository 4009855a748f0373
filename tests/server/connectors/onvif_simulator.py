"""A simulated ONVIF PTZ camera with the protocol defects of real ones. The virtual camera renders its images."""

import base64
import hashlib
import ssl
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import parse_http_list, parse_keqv_list
from xml.etree import ElementTree

from tests.server.connectors.programs import PASSWORD, USERNAME
from tourwatch_server.simulator import Pose, VirtualCamera, create_street_presets

_ENVELOPE = """<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope" xmlns:tt="http://www.onvif.org/ver10/schema"
 xmlns:ter="http://www.onvif.org/ver10/error"><s:Body>{}</s:Body></s:Envelope>"""
_MOVE_SECONDS = 0.6
_ORIGIN = Pose(0, 0, 0)


@dataclass
class Quirks:
    move_status: str = "true"  # or "absent", "bare" or "stuck"
    status_position: bool = True
    preset_positions: bool = True
    degrees: bool = False
    fixed: bool = False  # no PTZ service
    old_firmware: bool = False  # no GetServices
    clock_error: timedelta = timedelta()
    behind_nat: bool = False  # it advertises a port other than the one that it listens on
    video_lag_seconds: float = 0.0
    digest_only: bool = False  # it requires HTTP Digest, and rejects a WS-UsernameToken
    media2_only: bool = False
    clock_query: str = "valid"  # or "bare_401", "no_date" or "invalid_date"
    status_fault: bool = False
    placeholder_positions: bool = False  # every preset is listed at the origin
    constant_position: bool = False


class SoapFaultError(Exception):
    """The message is an ONVIF error code."""


class HttpUnauthorizedError(Exception):
    """The message is the WWW-Authenticate header, if any."""


class OnvifSimulator:
    """``operations`` records every request. Presets 1 to 3 are valid; the rest are empty slots and commands."""

    def __init__(self, quirks=None, port=0, certificates=None):
        self.quirks, self.operations, self.requests = quirks or Quirks(), [], []
        self.camera = VirtualCamera()
        self.presets = dict(zip("123", create_street_presets(3).values(), strict=True))
        self.names = {"1": "Gate", "2": "Patrol road", "3": "Preset 3"}
        self._moves = [(-_MOVE_SECONDS, self.presets["1"], self.presets["1"])]
        self._reported_pose = None
        self._server = ThreadingHTTPServer(("127.0.0.1", port), _SoapHandler)
        self._server.simulator, self.port = self, self._server.server_port
        self.url = f"{'https' if certificates else 'http'}://127.0.0.1:{self.port}"
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates.certificate, certificates.key)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def move_to_preset(self, token, reported_token=None):
        """With ``reported_token``, the camera reports that preset's position instead of its true one."""
        now = time.monotonic()
        self._moves.append((now, self._get_pose_at(now), self.presets[token]))
        self._reported_pose = self.presets.get(reported_token)

    def render_image(self, now):
        video_time = now - self.quirks.video_lag_seconds
        return self.camera.render_frame(
            self._get_pose_at(video_time), video_time, blur_to=self._get_pose_at(video_time + 0.02)
        ).image

    def handle_request(self, envelope, path, authorization):
        request = envelope.find("{*}Body")[0]
        namespace, operation = request.tag[1:].split("}")
        self.operations.append(operation)
        self.requests.append(request)
        if self.quirks.digest_only:
            _check_http_digest(path, authorization)
            if envelope.find(".//{*}Security") is not None:
                raise SoapFaultError("NotAuthorized")
        elif operation != "GetSystemDateAndTime":
            self._check_credentials(envelope)
        if not hasattr(self, operation):
            raise SoapFaultError("ActionNotSupported")
        return f'<{operation}Response xmlns="{namespace}">{getattr(self, operation)(request)}</{operation}Response>'

    def GetSystemDateAndTime(self, _):
        if self.quirks.clock_query == "bare_401":
            raise HttpUnauthorizedError("")
        now = self._get_camera_time()
        month = 0 if self.quirks.clock_query == "invalid_date" else now.month
        clock = _format_elements(Hour=now.hour, Minute=now.minute, Second=now.second)
        utc = _format_elements(Time=clock, Date=_format_elements(Year=now.year, Month=month, Day=now.day))
        fields = _format_elements(DateTimeType="Manual", DaylightSavings="false")
        fields += "" if self.quirks.clock_query == "no_date" else _format_elements(UTCDateTime=utc)
        return f"<SystemDateAndTime>{fields}</SystemDateAndTime>"

    def GetServices(self, _):
        if self.quirks.old_firmware:
            raise SoapFaultError("ActionNotSupported")
        namespaces = {"Media": "ver20/media" if self.quirks.media2_only else "ver10/media", "PTZ": "ver20/ptz"}
        return "".join(
            f"<Service><Namespace>http://www.onvif.org/{namespaces[name]}/wsdl</Namespace><XAddr>{address}</XAddr>"
            f"<Version>{_format_elements(Major=2, Minor=6)}</Version></Service>"
            for name, address in self._get_service_urls().items()
        )

    def GetCapabilities(self, _):
        services = {name: _format_elements(XAddr=address) for name, address in self._get_service_urls().items()}
        return f"<Capabilities>{_format_elements(**services)}</Capabilities>"

    def GetProfiles(self, request):
        fields = _format_elements(Name="ptz", UseCount=1, NodeToken="0")
        ptz = f'<tt:PTZConfiguration token="ptz">{fields}</tt:PTZConfiguration>'
        if ("ver20" in request.tag) != self.quirks.media2_only:
            raise SoapFaultError("ActionNotSupported")
        if self.quirks.media2_only:  # it lists only the requested types of configuration
            is_requested = request.findtext("{*}Type") in ("All", "PTZ")
            ptz = f'<Configurations><PTZ token="ptz">{fields}</PTZ></Configurations>' if is_requested else ""
        return (
            f'<Profiles token="panorama">{_format_elements(Name="panorama")}</Profiles>'
            f'<Profiles token="dome">{_format_elements(Name="dome")}{ptz}</Profiles>'
        )

    def GetPresets(self, request):
        self._check_profile(request)
        entries = [(token, self.names[token], pose) for token, pose in self.presets.items()]
        if self.quirks.placeholder_positions:
            entries = [(token, name, _ORIGIN) for token, name, _ in entries]
        entries += [(4, "", None), (5, "Preset 5", _ORIGIN), (6, "Preset 6", _ORIGIN)]
        entries += [(slot, f"Preset{slot}", Pose(1, 1, 0)) for slot in (7, 8, 9)]
        entries += [(33, "Auto-flip", _ORIGIN), (35, "Call patrol 1", None), (94, "Remote reboot", Pose(0.5, 0.5, 0))]
        return "".join(self._format_preset(*entry) for entry in entries)

    def GetStatus(self, request):
        self._check_profile(request)
        if self.quirks.status_fault:
            raise SoapFaultError("Action")
        now = 0 if self.quirks.constant_position else time.monotonic()
        move_status = (
            "MOVING" if now < self._moves[-1][0] + _MOVE_SECONDS or self.quirks.move_status == "stuck" else "IDLE"
        )
        fields = (
            {"Position": self._format_vector(self._reported_pose or self._get_pose_at(now))}
            if self.quirks.status_position
            else {}
        )
        if self.quirks.move_status != "absent":
            fields["MoveStatus"] = (
                move_status if self.quirks.move_status == "bare" else _format_elements(PanTilt=move_status, Zoom="IDLE")
            )
        return f"<PTZStatus>{_format_elements(**fields, UtcTime=self._get_camera_time().isoformat())}</PTZStatus>"

    def GotoPreset(self, request):
        self._check_profile(request)
        self.move_to_preset(request.findtext("{*}PresetToken"))
        return ""

    def _get_camera_time(self):
        return datetime.now(UTC) + self.quirks.clock_error

    def _get_pose_at(self, now):
        start, origin, target = next(move for move in reversed(self._moves) if move[0] <= now)
        return target if now >= start + _MOVE_SECONDS else origin.interpolate_to(target, (now - start) / _MOVE_SECONDS)

    def _get_service_urls(self):
        base = "http://127.0.0.1:0" if self.quirks.behind_nat else self.url
        return {name: f"{base}/onvif/{name}" for name in (["Media"] if self.quirks.fixed else ["Media", "PTZ"])}

    def _format_preset(self, token, name, pose):
        position = {"PTZPosition": self._format_vector(pose)} if pose and self.quirks.preset_positions else {}
        return f'<Preset token="{token}">{_format_elements(Name=name, **position)}</Preset>'

    def _format_vector(self, pose):
        space, scale = ("SphericalPositionSpaceDegrees", 180) if self.quirks.degrees else ("PositionGenericSpace", 1)
        return (
            f'<tt:PanTilt x="{pose.pan * scale}" y="{pose.tilt * scale}"'
            f' space="http://www.onvif.org/ver10/tptz/PanTiltSpaces/{space}"/><tt:Zoom x="{pose.zoom}"/>'
        )

    def _check_profile(self, request):
        if request.findtext("{*}ProfileToken") != "dome":
            raise SoapFaultError("NoPTZProfile")

    def _check_credentials(self, envelope):
        user, digest, nonce, created = (
            envelope.findtext(f".//{{*}}{name}", "") for name in ("Username", "Password", "Nonce", "Created")
        )
        expected_digest = hashlib.sha1(base64.b64decode(nonce) + created.encode() + PASSWORD.encode()).digest()
        if (user, base64.b64decode(digest)) != (USERNAME, expected_digest):
            raise SoapFaultError("NotAuthorized")
        if abs(datetime.fromisoformat(created) - self._get_camera_time()) > timedelta(seconds=30):
            raise SoapFaultError("NotAuthorized")


def _check_http_digest(path, authorization):
    def hash_fields(*fields):
        return hashlib.md5(":".join(fields).encode()).hexdigest()

    fields = parse_keqv_list(parse_http_list(authorization.removeprefix("Digest ")))
    secret, request = hash_fields(USERNAME, "camera", PASSWORD), hash_fields("POST", path)
    expected = hash_fields(secret, "abc", fields.get("nc", ""), fields.get("cnonce", ""), "auth", request)
    if fields.get("response") != expected:
        raise HttpUnauthorizedError('Digest realm="camera", nonce="abc", qop="auth"')


def _format_elements(**children):
    return "".join(f"<tt:{name}>{content}</tt:{name}>" for name, content in children.items())


class _SoapHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        envelope = ElementTree.fromstring(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            authorization = self.headers.get("Authorization", "")
            status, body = 200, self.server.simulator.handle_request(envelope, self.path, authorization)
        except HttpUnauthorizedError as challenge:
            self.send_response(401)
            if str(challenge):
                self.send_header("WWW-Authenticate", str(challenge))
            self.end_headers()
            return
        except SoapFaultError as fault:
            code = f"<s:Code><s:Value>s:Sender</s:Value><s:Subcode><s:Value>ter:{fault}</s:Value></s:Subcode></s:Code>"
            status, body = 400, f"<s:Fault>{code}<s:Reason><s:Text>{fault}</s:Text></s:Reason></s:Fault>"
        self.send_response(status)
        self.send_header("Content-Type", "application/soap+xml; charset=utf-8")
        self.end_headers()
        self.wfile.write(_ENVELOPE.format(body).encode())

    def date_time_string(self, timestamp=None):
        return super().date_time_string(time.time() + self.server.simulator.quirks.clock_error.total_seconds())

    def log_message(self, *_):
        pass
