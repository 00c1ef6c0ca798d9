"""What counts as a socket for a counter's handshake."""

import os
import socket


def duplicate(sock: object) -> tuple[int, float | None]:
    """Return a new descriptor for the socket, and its timeout."""
    if not isinstance(sock, socket.socket):
        raise TypeError(f"expected a socket.socket, not {type(sock)}")
    if (sock.family, sock.type) != (socket.AF_UNIX, socket.SOCK_STREAM):
        raise ValueError("a counter's file can be passed only over an AF_UNIX, SOCK_STREAM socket")
    if sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
        raise ValueError("this socket is listening; give the connection that its accept() returns")
    return os.dup(sock.fileno()), sock.gettimeout()
