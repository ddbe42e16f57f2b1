import threading
from http.server import ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from requests.adapters import HTTPAdapter

from tests.servers import Handler


@pytest.fixture
def server(monkeypatch):
    """A server on loopback, which gets every request that is made, whatever its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.routes, running.faults, running.seen = {}, [], []
        running.url = f"http://127.0.0.1:{running.server_port}"
        send = HTTPAdapter.send

        def to_loopback(adapter, request, **options):
            request.url = (
                running.url + urlsplit(request.url)._replace(scheme="", netloc="").geturl()
            )
            return send(adapter, request, **{**options, "proxies": {}})

        monkeypatch.setattr(HTTPAdapter, "send", to_loopback)
        monkeypatch.setattr("random.uniform", lambda *_: 0)  # gdown's pause before a retry.
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()
