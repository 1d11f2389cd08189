"""NekoBot's `MessagePreprocessor`, served by chatdock. It needs the standard library only.

`CHATDOCK_URL` says where `chatdock serve` listens. The token is `CHATDOCK_TOKEN`, else the one
in chatdock's home folder.
"""

from __future__ import annotations

import base64
import http.client
import json
import logging
import os
import re
import sys
import urllib.error
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

# Above chatdock's own limit on a call, so that its answer arrives first.
TIMEOUT_SECONDS = 130
# NekoBot does not percent-encode the file name.
_UPLOAD_URL = re.compile(r"/api/sessions/([^/]+)/workspace/files/(.+)")

_log = logging.getLogger(__name__)
# The token and the attachments' credentials are for chatdock alone, never for HTTP_PROXY.
_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class ChatRequest(Protocol):
    """The fields of NekoBot's request that change. Its `channel` is read too, if it has one."""

    content: str
    attachments: list[dict[str, Any]]


class MessagePreprocessor:
    """Turns a message's attachments into text for the model."""

    @staticmethod
    def process(chat_request: ChatRequest, workspace_context: Mapping[str, Any] | None = None) -> None:
        """Puts descriptions into `content`, and takes the described out of `attachments`, in place.

        If chatdock cannot be asked, this logs why and changes nothing.
        """
        if not getattr(chat_request, "attachments", None):
            return
        request = {
            "channel": getattr(chat_request, "channel", None),
            "content": chat_request.content,
            "attachments": [_add_upload_path(attachment) for attachment in chat_request.attachments],
            "workspace_context": dict(workspace_context) if workspace_context else None,
        }
        try:
            result = _post("/v1/process", request)
            content, remaining = str(result["content"]), _remaining(chat_request.attachments, result)
        except urllib.error.HTTPError as refusal:
            _log.warning("chatdock answered HTTP %d, so the message stays as it is: %s", refusal.code, _cause(refusal))
        except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError) as cause:
            _log.warning("chatdock could not be asked, so the message stays as it is: %s", cause)
        else:
            chat_request.content = content
            chat_request.attachments[:] = remaining


def _add_upload_path(attachment: Any) -> Any:
    """Gives a web upload its path in NekoBot's workspace, because its URL needs a login that chatdock lacks.

    The URL comes from the browser, so the file is not opened here: chatdock confines it to `folders.uploads`.
    """
    workspace = sys.modules.get("nbot.core.workspace")
    if workspace is None or not isinstance(attachment, dict) or attachment.get("path"):
        return attachment
    match = _UPLOAD_URL.fullmatch(str(attachment.get("url")))
    path = match and workspace.workspace_manager.get_file_path(*match.groups())
    return {**attachment, "source": "web", "path": os.path.abspath(path)} if path else attachment


def _remaining(sent: list[dict[str, Any]], result: Any) -> list[dict[str, Any]]:
    """The attachments that were not described, each with the place where it was saved."""
    outcomes = [outcome for outcome in result["outcomes"] if outcome["status"] != "described"]
    remaining = []
    for returned, outcome in zip(result["attachments"], outcomes, strict=True):
        if outcome["status"] == "failed":
            _log.warning("attachment %d was not described: %s", outcome["index"] + 1, outcome["error"]["message"])
        attachment = returned
        if isinstance(returned, dict):
            # What chatdock left alone keeps its own type, such as bytes. What it removed or masked is a credential.
            original = sent[outcome["index"]]
            as_sent = json.loads(_encode(original))
            kept = {key: value for key, value in returned.items() if key in as_sent}
            attachment = {key: original[key] if as_sent[key] == value else value for key, value in kept.items()}
        if "workspace_path" in outcome:
            attachment["_workspace_path"] = outcome["workspace_path"]
        remaining.append(attachment)
    return remaining


def _cause(refusal: urllib.error.HTTPError) -> str:
    try:
        return str(json.load(refusal)["error"]["message"])
    except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError):
        return refusal.reason


def _encode(body: object) -> bytes:
    """Half of an emoji, as where a platform cut a text short, is sent as a JSON escape."""
    return json.dumps(body, default=_as_json, ensure_ascii=False).encode(errors="backslashreplace")


def _post(path: str, body: object) -> Any:
    url = (os.environ.get("CHATDOCK_URL") or "http://127.0.0.1:7280").rstrip("/")
    headers = {"Authorization": f"Bearer {_token()}", "Content-Type": "application/json"}
    request = urllib.request.Request(url + path, _encode(body), headers)
    with _opener.open(request, timeout=TIMEOUT_SECONDS) as response:
        return json.load(response)


def _as_json(value: object) -> str:
    """A channel may leave bytes, a path or a date in an attachment."""
    return base64.b64encode(value).decode() if isinstance(value, bytes | bytearray) else str(value)


def _token() -> str:
    if token := os.environ.get("CHATDOCK_TOKEN", "").strip():
        return token
    home = os.environ.get("CHATDOCK_HOME") or os.path.expanduser("~/.chatdock")
    return Path(home, "token").read_text(encoding="utf-8-sig").strip()
