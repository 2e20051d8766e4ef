"""The real ASGI application under uvicorn, in a thread of the test process and on its database."""

import asyncio
import socket
import threading

import httpx

from routing.models import ApiKey
from slarconsole.server.web_server import web_server
from tests.support.waiting import eventually


class Web:
    def __init__(self):
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._server = web_server(grace_s=2)
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), daemon=True)
        self._clients = []
        self._thread.start()
        eventually(lambda: self._server.started)

    @property
    def state(self):
        return self._server.lifespan.state

    @property
    def runtime(self):
        return self.state["runtime"]

    def refresh(self):
        """Return once the server routes by what the database holds now."""
        asyncio.run_coroutine_threadsafe(self.runtime.refresh(), self._server.servers[0].get_loop()).result(30)

    def client(self, **limits):
        """An HTTP client with a new key, which `scopes` and `tasks` may limit."""
        key, secret = ApiKey.issue("tests", **limits)
        headers = {"Authorization": f"Bearer {secret}"}
        client = httpx.Client(base_url=self.url, headers=headers, timeout=60, verify=False)
        client.key, client.secret = key, secret
        self._clients.append(client)
        return client

    def stop(self):
        for client in self._clients:
            client.close()
        self._server.should_exit = True
        self._thread.join()
