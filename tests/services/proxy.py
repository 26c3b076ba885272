"""A loopback TCP proxy that can go quiet, as a firewall or a load balancer does when it forgets a connection."""

import contextlib
import socket
import threading
from typing import Self

from tests.services.server import HOST, free_port


class Proxy:
    """Forwards `port` to the port `target` inside a `with` block. New connections follow a change of `target`.

    A quiet connection stays open and its bytes are acknowledged, so no keepalive notices. Nothing is passed on, not
    even a close, until `resume`.
    """

    def __init__(self, target: int) -> None:
        self.target = target
        self.port = free_port()
        self.accepted = 0
        """How many connections there have been."""
        self.received = 0
        """How many bytes the target has sent."""
        self._links: list[_Link] = []
        self._new_are_quiet = False
        self._last_words: bytes | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._listener = socket.create_server((HOST, self.port), backlog=512)
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()
        return self

    def __exit__(self, *_: object) -> None:
        _close(self._listener)
        self._accepting.join()
        self.cut()

    def url(self, direct: str) -> str:
        """The target's URL, through the proxy."""
        return direct.replace(f":{self.target}", f":{self.port}", 1)

    def go_quiet(self, *, new_too: bool = False) -> None:
        """Silences the connections that are open now, and with `new_too` every later one."""
        with self._lock:
            self._new_are_quiet = new_too
            for link in self._links:
                link.flowing.clear()

    def go_quiet_after(self, words: bytes) -> None:
        """The next connection whose client sends `words` delivers them and goes quiet, so the reply is lost."""
        self._last_words = words

    def resume(self) -> None:
        """Delivers what was held back."""
        with self._lock:
            self._new_are_quiet = False
            for link in self._links:
                link.flowing.set()

    def cut(self) -> None:
        """Closes the connections that are open now, and drops what was held back."""
        with self._lock:
            links, self._links = self._links, []
        for link in links:
            link.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.accepted += 1
                try:
                    link = _Link(client, socket.create_connection((HOST, self.target)))
                except OSError:
                    client.close()
                    continue
                with self._lock:
                    if not self._new_are_quiet:
                        link.flowing.set()
                    self._links = [each for each in self._links if not each.closed] + [link]
                for ends in ((link.client, link.server), (link.server, link.client)):
                    threading.Thread(target=self._pump, args=(link, *ends), daemon=True).start()

    def _pump(self, link: "_Link", source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                link.flowing.wait()
                if source is link.client and self._last_words and self._last_words in data:
                    self._last_words = None
                    link.flowing.clear()
                with self._lock:
                    self.received += len(data) * (source is link.server)
                sink.sendall(data)
        link.flowing.wait()
        link.close()


class _Link:
    def __init__(self, client: socket.socket, server: socket.socket) -> None:
        self.client, self.server = client, server
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.flowing = threading.Event()
        self.closed = False

    def close(self) -> None:
        self.closed = True
        _close(self.client)
        _close(self.server)
        self.flowing.set()


def _close(end: socket.socket) -> None:
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)  # wakes the thread that waits on it
    end.close()
