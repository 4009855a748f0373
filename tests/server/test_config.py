import pytest

from tourwatch_server.config import load_config


def test_default_address_is_loopback():
    assert load_config([]).listen == "127.0.0.1:50051"


def test_precedence_is_command_line_then_environment_then_file(tmp_path, monkeypatch):
    file = tmp_path / "tourwatch.toml"
    text = "max_cameras = 1\r\nmax_presets = 1\r\nmax_streams = 1\r\n[defaults]\r\nlearn = false\r\n"
    file.write_bytes(text.encode("utf-8-sig"))
    for name, value in {"CONFIG": file, "MAX_PRESETS": 2, "MAX_STREAMS": 2, "DEFAULTS__ANALYSIS_PIXELS": 0}.items():
        monkeypatch.setenv(f"TOURWATCH_{name}", str(value))
    config = load_config(["--max-streams", "3", "--defaults.algorithm", "mode_tracking"])
    assert (config.max_cameras, config.max_presets, config.max_streams) == (1, 2, 3)
    defaults = config.defaults
    assert (defaults.learn, defaults.analysis_pixels, defaults.algorithm) == (False, None, "mode_tracking")


@pytest.mark.parametrize("option", ["--listen", "--http"])
@pytest.mark.parametrize("address", ["0.0.0.0:1", "[::]:1", "cameras.example:1"])
def test_non_loopback_address_requires_authentication_or_explicit_opt_out(option, address):
    with pytest.raises(ValueError, match="beyond loopback"):
        load_config([option, address])
    assert load_config([option, address, "--write-token", "t"]).has_tokens
    assert load_config([option, address, "--allow-unauthenticated"]).allow_unauthenticated


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('write_tokn = "s3cret"', "write_tokn: there is no such key"),
        ('write_token = "s3cret"\nlisten = "50051"', "not HOST:PORT"),
        ("write_token = s3cret", "is not TOML"),
        ("[defaults]\nsensitivity = 2", "defaults.sensitivity"),
    ],
)
def test_invalid_file_error_names_the_cause_without_secrets(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(ValueError, match=message) as error:
        load_config(["--config", str(tmp_path / "bad.toml")])
    assert "s3cret" not in str(error.value)
