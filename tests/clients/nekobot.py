"""Calls the example as NekoBot does, on the message in its argument, and prints what became of it.

With `NBOT_WORKSPACE_DIR`, a fake of NekoBot's workspace manager has each session's files in a subdirectory.
"""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

from chatdock_client import MessagePreprocessor


def get_file_path(session_id: str, filename: str) -> str | None:
    path = Path(os.environ["NBOT_WORKSPACE_DIR"], f"web_{session_id}", filename)
    return str(path) if path.exists() else None


if "NBOT_WORKSPACE_DIR" in os.environ:
    sys.modules["nbot.core.workspace"] = SimpleNamespace(workspace_manager=SimpleNamespace(get_file_path=get_file_path))

request = SimpleNamespace(**json.loads(sys.argv[1]))
attachments = request.attachments
MessagePreprocessor.process(request, {"session_id": "s1", "session_type": "private"})
assert request.attachments is attachments
print(json.dumps(vars(request)))
