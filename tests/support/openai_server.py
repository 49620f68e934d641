"""A strict stand-in for the Chat Completions API, on loopback."""

import json
import re
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "test-key-0123456789"
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_FIELDS = {"model", "messages", "stream", "stream_options", "tools", "response_format"}
_FIELDS |= {"temperature", "max_tokens", "tool_choice", "parallel_tool_calls"}


@dataclass
class Answer:
    """A streamed answer. `end` is "finish", "early" (no last chunk), "drop", "hang" or "error"."""

    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments as a dict or as raw text)
    reasoning: str = ""
    end: str = "finish"
    deltas: list = field(default_factory=list)

    def chunks(self):
        deltas = [{"role": "assistant", "content": ""}, *self.deltas]
        deltas += [{"reasoning_content": piece} for piece in _pieces(self.reasoning)]
        deltas += [{"content": piece} for piece in _pieces(self.text)]
        for index, (name, arguments) in enumerate(self.calls):
            first = {"id": f"call_{index}", "type": "function", "function": {"name": name}}
            raw = arguments if isinstance(arguments, str) else json.dumps(arguments)
            rest = [{"function": {"arguments": piece}} for piece in _pieces(raw)]
            deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in [first, *rest]]
        for delta in deltas:
            yield {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        if self.end == "error":
            yield {"error": {"message": "The server had an error", "type": "server_error"}}
        if self.end == "finish":
            reason = "tool_calls" if self.calls else "stop"
            yield {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}


@dataclass
class Refusal:
    status: int
    message: str = "refused"
    headers: dict = field(default_factory=dict)
    code: str | None = None


def _pieces(text):
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def _check(body):
    assert body.keys() <= _FIELDS and body["model"] and body["stream"], "unknown or missing field"
    assert body["messages"], "messages is empty"
    assert body.get("tools") != [], "tools is empty"
    assert "tools" in body or not body.keys() & {"tool_choice", "parallel_tool_calls"}, "no tools"
    for tool in body.get("tools", ()):
        assert _NAME.fullmatch(tool["function"]["name"]), "bad tool name"
        assert tool["function"]["parameters"]["type"] == "object", "parameters is not an object"
    if "response_format" in body:
        assert body["response_format"]["json_schema"]["schema"]["type"] == "object", "bad schema"
    unanswered = set()
    for message in body["messages"]:
        role, content = message["role"], message["content"]
        if role == "tool":
            assert message["tool_call_id"] in unanswered, "a tool result follows no call"
            assert isinstance(content, str), "a tool result is not text"
            unanswered.remove(message["tool_call_id"])
            continue
        assert not unanswered, "a tool call has no result"
        assert role in ("system", "user", "assistant"), "unknown role"
        assert content is not None or message.get("tool_calls"), "content is null"
        assert role == "user" or not isinstance(content, list), "only users send media"
        for call in message.get("tool_calls", ()):
            assert role == "assistant" and call["id"] not in unanswered, "bad tool call"
            assert _NAME.fullmatch(call["function"]["name"]), "bad function name"
            json.loads(call["function"]["arguments"])
            unanswered.add(call["id"])
    assert not unanswered, "a tool call has no result"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        self.server.connections += 1
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        answer = self._choose(body)
        if isinstance(answer, Refusal):
            error = json.dumps({"error": {"message": answer.message, "code": answer.code}}).encode()
            headers = {"content-type": "application/json", "content-length": str(len(error))}
            self._head(answer.status, headers | answer.headers)
            self.wfile.write(error)
            return
        self._head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for chunk in answer.chunks():
            self._send(f"data: {json.dumps(chunk)}\n\n")
        if answer.end == "hang":
            self.server.closing.wait()
        if answer.end in ("drop", "hang"):
            self.close_connection = True
            return
        if answer.end == "finish":
            if body.get("stream_options", {}).get("include_usage"):
                usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
                self._send(f"data: {json.dumps({'choices': [], 'usage': usage})}\n\n")
            self._send("data: [DONE]\n\n")
        self._send("")

    def _choose(self, body):
        if self.path != "/v1/chat/completions":
            return Refusal(404, "no such path")
        if self.headers["authorization"] != f"Bearer {KEY}":
            return Refusal(401, f"Incorrect API key: {self.headers['authorization']}")
        try:
            _check(body)
        except (AssertionError, KeyError, ValueError) as error:
            return Refusal(400, repr(error))
        with self.server.lock:
            self.server.requests.append(body)
            self.server.times.append(time.monotonic())
            return self.server.answers.popleft() if self.server.answers else Answer("ok")

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send(self, text):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(text.encode()), text.encode()))


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answers, self.requests, self.times = deque(), [], []
        self.connections = 0
        self.lock, self.closing = threading.Lock(), threading.Event()

    def will(self, *answers):
        """Queues answers; once they run out, every request gets "ok"."""
        self.answers.extend(Answer(a) if isinstance(a, str) else a for a in answers)


@contextmanager
def openai_server():
    with _Server() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
            thread.join()
