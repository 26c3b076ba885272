import socket

import pytest

from tests.services.proxy import Proxy
from tests.services.server import HOST


def test_open_connections_go_quiet_while_new_ones_work_and_then_resume():
    with (
        socket.create_server((HOST, 0)) as server,
        Proxy(server.getsockname()[1]) as proxy,
        socket.create_connection((HOST, proxy.port)) as old,
        server.accept()[0] as old_end,
    ):
        old.sendall(b"a")
        assert old_end.recv(1) == b"a"
        proxy.go_quiet()
        old.sendall(b"b")
        with socket.create_connection((HOST, proxy.port)) as new, server.accept()[0] as new_end:
            new.sendall(b"c")
            assert new_end.recv(1) == b"c"
        old_end.settimeout(0.1)
        with pytest.raises(TimeoutError):
            old_end.recv(1)
        old_end.settimeout(None)
        proxy.resume()
        assert old_end.recv(1) == b"b"
