"""Paths of the repository and of the tools that the scripts in .ci install, and the code examples in the docs."""

import os
import re
from pathlib import Path

TOOLS_DIRECTORY = Path(os.environ.get("TOURWATCH_TOOLS") or Path.home() / ".cache" / "tourwatch")
REPOSITORY_ROOT = Path(__file__).parents[1]


def read_doc_examples(page, language):
    """Return the fenced code blocks in ``language`` of docs/``page``."""
    return re.findall(rf"^```{language}\n(.*?)^```", (REPOSITORY_ROOT / "docs" / page).read_text(), re.S | re.M)
