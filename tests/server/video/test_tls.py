import pytest

from tests.certificates import write_certificates
from tests.server.connectors.programs import USERNAME, Mediamtx
from tests.server.video.clips import ESCAPED_PASSWORD, publish_stream
from tourwatch_server.video.frame import SourceError
from tourwatch_server.video.sources import open_source
from tourwatch_server.video.tls import CameraTls


@pytest.mark.parametrize("is_for_host", [True, False])
def test_rtsps_needs_a_trusted_certificate_for_the_host_or_an_opt_out(tmp_path, is_for_host):
    certificates = write_certificates(tmp_path, loopback=is_for_host)
    server = Mediamtx(tmp_path, certificates).start()
    url = f"rtsps://{USERNAME}:{ESCAPED_PASSWORD}@127.0.0.1:{server.tls_port}/gate"
    try:
        with publish_stream(server.get_url("gate"), tune="zerolatency"):
            for tls, is_accepted in (
                (CameraTls(), False),
                (CameraTls(certificates.ca), is_for_host),
                (CameraTls(verify=False), True),
            ):
                if is_accepted:
                    assert next(frame for frame in open_source(url, tls=tls).read_frames() if frame.image)
                else:
                    with pytest.raises(SourceError, match=r"tls\.ca.*tls\.verify = false"):
                        open_source(url, tls=tls)
    finally:
        server.stop()
