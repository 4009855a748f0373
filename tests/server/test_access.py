import ssl
import time
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from tests.certificates import write_certificates
from tests.server.scenes import render_image
from tourwatch import Client, PermissionDeniedError, Tls, UnauthenticatedError, UnavailableError

RELOAD_DELAY_SECONDS = 1.1


def list_cameras(server, **options):
    with Client(server.address, retry=False, **options) as client:
        return client.list_cameras()


def get_metrics(server, token="", context=None):
    url = f"http{'s' if context else ''}://{server.http_address}/metrics"
    return urlopen(Request(url, headers={"Authorization": f"Bearer {token}"}), context=context).read()


def test_every_method_requires_a_token_and_the_read_token_cannot_write(start_server):
    server = start_server(write_token="w-secret", read_token="r-secret", http="127.0.0.1:0")
    with Client(server.address, token="w-secret") as writer:
        writer.register_pose("gate", "north")
        writer.submit_frame("gate", render_image(), preset="north")
    reads = [
        lambda client: client.get_mask("gate", "north"),
        lambda client: client.get_background("gate", "north"),
        lambda client: client.list_cameras(),
        lambda client: client.list_presets("gate"),
        lambda client: next(client.watch_events(heartbeats=True)),
        lambda client: client.list_events() is not None,
        lambda client: client.get_limits(),
    ]
    writes = [
        lambda client: next(client.watch_events(consumer="vms", heartbeats=True)),
        lambda client: client.acknowledge_events("vms", "log-0"),
        lambda client: client.set_armed("gate", False, duration_seconds=60),
        lambda client: client.hold_tour("gate", 60),
        lambda client: client.register_pose("gate", "south"),
        lambda client: client.submit_frame("gate", render_image()),
        lambda client: list(client.stream_frames("gate", [render_image()])),
        lambda client: client.reset_preset("gate", "north"),
        lambda client: client.delete_preset("gate", "north"),
        lambda client: client.merge_presets("gate", "north", "south"),
        lambda client: client.configure_camera("gate"),
        lambda client: client.delete_camera("gate"),
    ]
    for token in (None, "x-secret"):
        with Client(server.address, token=token) as unauthenticated_client:
            for call in reads + writes:
                with pytest.raises(UnauthenticatedError) as error:
                    call(unauthenticated_client)
                assert "secret" not in str(error.value)
    with Client(server.address, token="r-secret") as reader:
        assert all(call(reader) for call in reads)
        for call in writes:
            with pytest.raises(PermissionDeniedError):
                call(reader)
    assert b"tourwatch_cameras 1" in get_metrics(server, "r-secret")
    with pytest.raises(HTTPError, match="401"):
        get_metrics(server)


def is_accepted(server, token):
    try:
        return list_cameras(server, token=token) == []
    except UnauthenticatedError:
        return False


@pytest.mark.parametrize(
    ("read_text", "expected_viewers"),
    [("", []), (None, []), ("second\n# a comment\nthird\n", ["second"])],
    ids=["empty", "deleted", "malformed"],
)
def test_tokens_removed_from_a_file_are_revoked_whatever_the_other_file_holds(
    start_server, tmp_path, read_text, expected_viewers
):
    write_file, read_file = tmp_path / "write", tmp_path / "read"
    write_file.write_bytes(b"\xef\xbb\xbfold\r\n")
    read_file.write_text("first\nsecond\n")
    server = start_server(write_token_file=write_file, read_token_file=read_file)
    tokens = ["old", "new", "first", "second", "third", None]
    assert [token for token in tokens if is_accepted(server, token)] == ["old", "first", "second"]
    read_file.unlink() if read_text is None else read_file.write_text(read_text)
    for write_text, expected_writers in (("new\n", ["new"]), ("", [])):
        write_file.write_text(write_text)
        time.sleep(RELOAD_DELAY_SECONDS)
        assert [token for token in tokens if is_accepted(server, token)] == expected_writers + expected_viewers


def test_a_server_that_starts_with_an_empty_token_file_rejects_every_caller(start_server, tmp_path):
    (tmp_path / "token").write_text(" \n")
    server = start_server(write_token_file=tmp_path / "token")
    assert not any(is_accepted(server, token) for token in (None, "", "guess"))
    with pytest.raises(ValueError, match="read_token is blank"):
        start_server(read_token=" ")


@pytest.mark.parametrize("text", ["# for the gate\ns3cret", "#gate\ns3cret", "Bearer s3cret", "s3cret \u00e9"])
def test_token_with_comment_or_label_is_rejected(start_server, tmp_path, text):
    (tmp_path / "token").write_text(text)
    for option in ({"write_token_file": tmp_path / "token"}, {"read_token": text}):
        with pytest.raises(ValueError, match="without spaces or comments") as error:
            start_server(**option)
        assert "s3cret" not in str(error.value)


def test_mutual_tls_protects_both_ports_and_is_reloaded(start_server, tmp_path):
    def create_ssl_context(with_certificate):
        context = ssl.create_default_context(cafile=files.ca)
        if with_certificate:
            context.load_cert_chain(files.certificate, files.key)
        return context

    files = write_certificates(tmp_path)
    server = start_server(
        tls_cert=files.certificate, tls_key=files.key, tls_client_ca=files.ca, http="127.0.0.1:0", probes="127.0.0.1:0"
    )
    for _ in range(2):
        assert list_cameras(server, tls=Tls(*files)) == []
        assert b"tourwatch_cameras" in get_metrics(server, context=create_ssl_context(with_certificate=True))
        for tls in (False, Tls(files.ca)):
            with pytest.raises(UnavailableError):
                list_cameras(server, tls=tls)
        with pytest.raises(OSError):
            get_metrics(server, context=create_ssl_context(with_certificate=False))
        write_certificates(tmp_path)  # from a new authority, so the previous certificates would fail
        time.sleep(RELOAD_DELAY_SECONDS)
    assert urlopen(f"http://{server.probes_address}/readyz").status == 200
    with pytest.raises(HTTPError, match="404"):
        urlopen(f"http://{server.probes_address}/metrics")
