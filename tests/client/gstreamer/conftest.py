from functools import cache

import pytest

from tests.client.gstreamer.installations import DEBIAN_SDK_ENVIRONMENT, PREFIXES, GStreamer


@pytest.fixture(scope="session")
def get_installation(tmp_path_factory):
    @cache
    def find_installation(name):
        """Return the installation, or the reason to skip it."""
        if (PREFIXES[name] / "bin" / "gst-launch-1.0").exists() and DEBIAN_SDK_ENVIRONMENT.exists():
            gstreamer = GStreamer.from_prefix(PREFIXES[name], tmp_path_factory.mktemp("gstreamer"))
            status, output = gstreamer.run("gst-inspect-1.0", "python")
            if "GStreamer runs Python" in output:
                return f"the {name} GStreamer runs another version of Python, which lacks the SDK's dependencies"
            if status == 0:
                return gstreamer
        return f"no {name} GStreamer with Python; .ci/install-gstreamer installs it"

    return lambda name: (
        pytest.skip(find_installation(name)) if isinstance(find_installation(name), str) else find_installation(name)
    )


@pytest.fixture
def system(get_installation):
    return get_installation("system")


@pytest.fixture(params=PREFIXES)
def gstreamer(request, get_installation):
    return get_installation(request.param)
