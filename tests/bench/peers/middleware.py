"""The attachment pipeline in the old shape: one picture at a time, each as a data URL.

It stays running, as a middleware does: each line of input is a JSON list of URLs, and gets a line of descriptions.
"""

import base64
import json
import sys
import urllib.request


def describe(url: str, model_url: str, api_key: str) -> str:
    with urllib.request.urlopen(url) as response:
        data_url = f"data:{response.headers['Content-Type']};base64,{base64.b64encode(response.read()).decode()}"
    content = [{"type": "image_url", "image_url": {"url": data_url}}, {"type": "text", "text": "描述这张图片。"}]
    request = urllib.request.Request(
        f"{model_url}/chat/completions",
        json.dumps({"model": "fake", "messages": [{"role": "user", "content": content}]}).encode(),
        {"Content-Type": "application/json", "Authorization": f"Bearer {api_key}"},
    )
    with urllib.request.urlopen(request) as response:
        return str(json.load(response)["choices"][0]["message"]["content"])


def main() -> None:
    model_url, api_key = sys.argv[1:]
    for line in sys.stdin:
        print(json.dumps([describe(url, model_url, api_key) for url in json.loads(line)]), flush=True)


if __name__ == "__main__":
    main()
