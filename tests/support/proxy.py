"""A TCP relay in front of a real server, to make the network between them misbehave."""

import contextlib
import socket
import threading
import time


class Relay:
    """`mode` is "pass", "drip" (replies come a byte at a time) or "silent". With `tunnel`, it is an HTTP proxy."""

    def __init__(self, upstream_port, *, tunnel=False):
        self.mode = "pass"
        self.accepted = 0
        self.tunnels = []
        self._upstream = ("127.0.0.1", upstream_port)
        self._tunnel = tunnel
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _end(self._listener)
        self.cut()

    def cut(self):
        while self._sockets:
            _end(self._sockets.pop())

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.accepted += 1
                if self._tunnel:
                    self.tunnels.append(client.recv(65536).decode())
                    client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                server = socket.create_connection(self._upstream)
                self._sockets += [client, server]
                threading.Thread(target=self._copy, args=(client, server, False), daemon=True).start()
                threading.Thread(target=self._copy, args=(server, client, True), daemon=True).start()

    def _copy(self, source, sink, is_reply):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                while data and is_reply and self.mode == "drip":
                    sink.sendall(data[:1])
                    data = data[1:]
                    time.sleep(0.05)
                if not (is_reply and self.mode == "silent"):
                    sink.sendall(data)
        if self.mode != "silent":
            _end(sink)


def _end(sock):
    with contextlib.suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)
    sock.close()
