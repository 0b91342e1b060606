"""A web server on loopback, for the tests of downloads."""

import http.server
import threading

import pytest


class Handler(http.server.BaseHTTPRequestHandler):
    """Serves the same files in each folder, and misbehaves as the folder's name says."""

    def do_GET(self):
        self.server.requests.append(self.path)
        _, manner, name = self.path.split("/")
        if manner == "absent":
            return self.send_error(404)
        data = self.server.files[name]
        self.send_response(200)
        if manner != "unsized":
            self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write({"cut": data[:20], "wrong": data[::-1]}.get(manner, data))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.shutdown()
