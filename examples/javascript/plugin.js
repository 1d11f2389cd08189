// A skill that names the latest release of a repository on GitHub.

import http from "chatdock:plugin/http@0.1.0";

// QuickJS has no TextDecoder.
function utf8(bytes) {
  return decodeURIComponent(Array.from(bytes, (byte) => "%" + byte.toString(16).padStart(2, "0")).join(""));
}

// What is thrown is the skill's failure, and the host's errors pass through as they are.
export const run = {
  run(json) {
    const { repository } = JSON.parse(json);
    if (typeof repository !== "string") {
      throw { kind: "invalid-input", message: "repository must be owner/name" };
    }

    const path = repository.split("/").map(encodeURIComponent).join("/");
    const url = `http://github.service/repos/${path}/releases/latest`;
    const { status, body } = http.send({ method: "GET", url, headers: [], body: { tag: "parts", val: [] }, timeoutMs: null });
    if (status !== 200) {
      throw { kind: status === 404 ? "not-found" : "failed", message: `GitHub answered HTTP ${status}` };
    }
    const release = JSON.parse(utf8(body.read(0n, body.size())));
    return { text: `The latest release of ${repository} is ${release.tag_name}.`, data: null, ended: false };
  },
};
