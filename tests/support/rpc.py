"""A server's gRPC side."""

from typing import Any

import grpc


def dial(port: int) -> Any:
    return grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])


def is_healthy(channel: Any, service: str = "") -> bool:
    """Asks grpc.health.v1, whose two messages have one field each."""
    request = bytes([10, len(service)]) + service.encode()
    return bool(
        channel.unary_unary("/grpc.health.v1.Health/Check")(request, timeout=30) == b"\x08\x01"
    )
