"""Serves an ASGI app on loopback, from a thread."""

import socket
import threading
from contextlib import contextmanager

import uvicorn


@contextmanager
def serving(make_app):
    """Yields the URL. `make_app` is given it first."""
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = uvicorn.Server(uvicorn.Config(make_app(url), log_level="critical", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, kwargs={"sockets": [listener]}, daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
