"""Loopback servers that stand in for the archives."""

import ctypes
import socketserver
import threading
import time
import warnings
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

with warnings.catch_warnings():
    # mdsthin declares packed structures in a way that Python 3.14 deprecates.
    warnings.simplefilter("ignore", DeprecationWarning)
    from mdsthin import exceptions
    from mdsthin.message import Message

FAULTS = ("timeout", "truncated", "truncated without length", "429", "500", "html", "empty")
S3_ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


class _FileHandler(SimpleHTTPRequestHandler):
    def do_HEAD(self):
        self.server.authorizations.add(self.headers["Authorization"])
        super().do_HEAD()

    def do_GET(self):
        self.server.authorizations.add(self.headers["Authorization"])
        self.server.request_counts[self.path] += 1
        fault = self.server.select_fault(self.path, self.server.request_counts[self.path])
        with suppress(OSError):
            if fault is None:
                super().do_GET()
            elif fault == "timeout":
                time.sleep(1)
            elif fault.isdecimal():
                self.send_error(int(fault))
            else:
                self._send_corrupt_body(fault)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posted_bodies.append(body.decode())
        self.send_response(204)
        self.end_headers()

    def _send_corrupt_body(self, fault):
        path = Path(self.translate_path(self.path))
        content = path.read_bytes() if path.is_file() else b""
        first_half = content[: len(content) // 2].rstrip()
        body = {"html": b"<html><body>Busy</body></html>", "empty": b""}.get(fault, first_half)
        self.send_response(200)
        if fault != "truncated without length":
            self.send_header("Content-Length", str(len(content if fault == "truncated" else body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def _serve_in_thread(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def run_http_server(directory):
    """`server.select_fault(path, attempt)` returns one of `FAULTS`, another status, or None."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_FileHandler, directory=directory))
    server.request_counts = Counter()
    server.posted_bodies = []
    server.authorizations = set()
    server.select_fault = lambda path, attempt: None
    server.url = f"http://127.0.0.1:{server.server_port}"
    return _serve_in_thread(server)


@contextmanager
def run_s3_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    finally:
        server.stop()


class _MdsipHandler(socketserver.StreamRequestHandler):
    """The server's side of what mdsthin's `Connection.connect`, `get` and `openTree` do."""

    def handle(self):
        login, _ = self._receive_message()
        login.status = 1
        self.wfile.write(bytes(login))
        while self.rfile.peek(1):
            first, expression = self._receive_message()
            arguments = [self._receive_message()[1].data() for _ in range(first.nargs - 1)]
            status, value = self._evaluate_expression(expression.data(), *arguments)
            response = Message(value)
            response.status = status
            response.message_id = first.message_id
            self.wfile.write(response.pack())

    def _evaluate_expression(self, expression, *arguments):
        trees = self.server.trees
        if expression == "TreeOpen($,$)":
            self.tree = trees.get((arguments[0], int(arguments[1])))
            return 1, np.int32(1 if self.tree else exceptions.TreeFOPENR.status)
        if expression == "current_shot($)":
            return 1, np.int32(max(shot for tree, shot in trees if tree == arguments[0]))
        node = expression.removeprefix("dim_of(").removesuffix(")")
        if node not in self.tree:
            return exceptions.TreeNNF.status, "Node Not Found"
        if isinstance(self.tree[node], str):
            return getattr(exceptions, self.tree[node]).status, self.tree[node]
        return 1, self.tree[node][node == expression]

    def _receive_message(self):
        message = Message.from_buffer_copy(self.rfile.read(size := ctypes.sizeof(Message)))
        body = bytearray(self.rfile.read(message.msglen - size))
        # A login message uses the dimension fields for the protocol's version.
        return message, message.unpack_data(body) if message.nargs else None


def run_mdsplus_server(trees):
    """`trees` maps (tree, shot) to its nodes: pairs of times and values, or error names."""
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _MdsipHandler)
    server.trees = trees
    server.url = f"127.0.0.1:{server.server_address[1]}"
    return _serve_in_thread(server)
