"""Detects URLs, and redacts their secrets for messages and output files."""

import re

_REDACTION_RULES = [
    # Matches up to the last @, since users do not escape @, / and spaces in their passwords.
    (re.compile(r"://.*@"), "://***@"),
    # Some cameras take the password in the path, and a signed URL may have its secret in any query parameter.
    (re.compile(r"(://.*?(?:pass\w*|pwd|token|secret|key|auth)=)\S*", re.IGNORECASE), r"\1***"),
    (re.compile(r"(://[^\s?]*\?)\S+"), r"\1***"),
]


def is_url(source: str) -> bool:
    return re.match(r"[a-zA-Z][a-zA-Z0-9+]+://", source) is not None


def redact_urls(text: str) -> str:
    """Replace the usernames, passwords and query strings of the URLs in ``text`` with ``***``."""
    for pattern, replacement in _REDACTION_RULES:
        text = pattern.sub(replacement, text)
    return text
