"""Removal of credentials from URLs."""

import re
from typing import Annotated

from pydantic import PlainSerializer

_USER_INFO = re.compile(r"\b((?:https?|s3|ftp)://)[^/\s]*@|(://[^/\s:@]*):[^/\s]*(?=@)", re.I)
_URL = re.compile(r"\bhttps?://[^\s'\"]+", re.I)
_SECRET_PARAMETER = re.compile(
    r"([?&][\w.-]*(?:token|key|sig|secret|passw|pwd|credential|auth)[\w.-]*=)[^&#]*", re.I
)


def redact_urls(text: str) -> str:
    """Remove `user:password@` and the values of secret query parameters from the URLs in `text`.

    The user name of a URL such as `ssh://user@host` is not a credential, and stays.
    """
    text = _USER_INFO.sub(lambda match: match[1] or match[2], text)
    return _URL.sub(lambda match: _SECRET_PARAMETER.sub(r"\1REDACTED", match[0]), text)


# A local path or a URL, whose credentials are left out of every dump.
Location = Annotated[str, PlainSerializer(redact_urls)]
