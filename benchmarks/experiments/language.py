"""A small OpenAI-compatible completions server around Python functions."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def completions_server(complete=None, logprobs=None):
    """`complete` maps prompts to texts, and `logprobs` maps them to their tokens' scores."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        wbufsize = -1

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            prompts = request["prompt"]
            prompts = [prompts] if isinstance(prompts, str) else prompts
            if request.get("echo"):
                choices = [
                    {"text": prompt, "logprobs": {"token_logprobs": [None, *scores]}}
                    for prompt, scores in zip(prompts, logprobs(prompts), strict=True)
                ]
            else:
                choices = [{"text": text} for text in complete(prompts)]
            choices = [{"index": n, "finish_reason": "stop", **c} for n, c in enumerate(choices)]
            reply = {"id": "c", "object": "text_completion", "created": 0, "model": "m"}
            body = json.dumps({**reply, "choices": choices}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def write_texts(path, texts):
    path.write_text("".join(json.dumps({"input": text}) + "\n" for text in texts))
    return path
