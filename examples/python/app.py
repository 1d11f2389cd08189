"""A skill that names the latest release of a repository on GitHub."""

import json
from urllib.parse import quote

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports.run import Reply
from wit_world.imports import http
from wit_world.imports.types import Error, ErrorKind


class Run(exports.Run):
    """The skill world's export. An `Err` from the host passes through as the skill's own failure."""

    def run(self, arguments: str) -> Reply:
        repository = json.loads(arguments).get("repository")
        if not isinstance(repository, str):
            raise Err(Error(ErrorKind.INVALID_INPUT, "repository must be owner/name"))

        url = f"http://github.service/repos/{quote(repository)}/releases/latest"
        response = http.send(http.Request("GET", url, [], http.Body_Parts([]), None))
        if response.status != 200:
            kind = ErrorKind.NOT_FOUND if response.status == 404 else ErrorKind.FAILED
            raise Err(Error(kind, f"GitHub answered HTTP {response.status}"))
        tag = json.loads(response.body.read(0, response.body.size()))["tag_name"]
        return Reply(f"The latest release of {repository} is {tag}.", None, False)
