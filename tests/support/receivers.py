"""A webhook and a mail server on loopback, which keep what they are sent."""

import json
import threading
from contextlib import contextmanager, suppress
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from tests.support.processes import free_port

SECRET = "s3cr3t-t0ken"


class Webhook(ThreadingHTTPServer):
    """Answers with `status`, and not at all while `answering` is cleared."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.received, self.paths, self.answering = 200, [], [], threading.Event()
        self.reply = b"ok"
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"json://{self.address}/{SECRET}"
        self.answering.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    @property
    def titles(self):
        return [message["title"] for message in self.received]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.paths.append(self.path)
        self.server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.answering.wait()
        with suppress(ConnectionError):  # The sender may have given up.
            self.send_response(self.server.status)
            self.end_headers()
            self.wfile.write(self.server.reply)

    def log_message(self, *_):
        pass


class Inbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


@contextmanager
def mail_server():
    inbox, port = Inbox(), free_port()
    inbox.url = f"mailto://127.0.0.1:{port}?from=slar@example.com&to=oncall@example.com"
    server = Controller(inbox, hostname="127.0.0.1", port=port, server_hostname="localhost", ready_timeout=60)
    server.start()
    try:
        yield inbox
    finally:
        server.stop()
