"""The GStreamer installations that the element is run on."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.tools import REPOSITORY_ROOT, TOOLS_DIRECTORY

PREFIXES = {"system": Path("/usr"), "conda-forge": TOOLS_DIRECTORY / "gstreamer"}
# The SDK's minimum dependency versions, installed for the Python that Debian's GStreamer embeds.
DEBIAN_SDK_ENVIRONMENT = TOOLS_DIRECTORY / "debian-sdk"
# GStreamer 1.22 logs this for every element that is written in Python.
_BINDINGS_WARNING = re.compile(r".*The created element should be floating.*")


@dataclass(frozen=True)
class GStreamer:
    prefix: Path
    environment: dict

    @classmethod
    def from_prefix(cls, prefix, scratch_directory):
        """GStreamer locates the SDK only through the plugin directory that ``python -m tourwatch.gstreamer`` prints."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GST_"))}
        environment["XDG_CACHE_HOME"] = str(scratch_directory)
        environment["PATH"] = f"{prefix / 'bin'}:/usr/bin:/bin"
        # conda-forge's Python cannot load this environment's wheels, so the loader must fall back to its own packages.
        python = DEBIAN_SDK_ENVIRONMENT / "bin" / "python" if prefix == PREFIXES["system"] else sys.executable
        command = [python, "-B", "-m", "tourwatch.gstreamer"]
        plugin_directory = subprocess.check_output(command, cwd=REPOSITORY_ROOT / "client", env=environment, text=True)
        environment["GST_PLUGIN_PATH"] = f"{plugin_directory.strip()}:{Path(__file__).parent / 'plugins'}"
        environment["PYTHONPYCACHEPREFIX"] = str(scratch_directory / "bytecode")
        return cls(prefix, environment)

    def start(self, program, *arguments):
        command = [self.prefix / "bin" / program, *map(str, arguments)]
        return subprocess.Popen(
            command, env=self.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def run(self, program, *arguments):
        """Return the exit status and the output."""
        with self.start(program, *arguments) as process:
            try:
                output = process.communicate(timeout=120)[0]
            finally:
                process.kill()
        return process.returncode, _BINDINGS_WARNING.sub("", output)

    def run_checked(self, program, *arguments):
        status, output = self.run(program, *arguments)
        if status or "Traceback" in output or "CRITICAL" in output:
            raise RuntimeError(output)
        return output

    def launch_pipeline(self, pipeline):
        return self.run_checked("gst-launch-1.0", "-m", *pipeline.split())
