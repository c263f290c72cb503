"""Streams one answer from a Ringlet server over gRPC.

    pip install grpcio grpcio-reflection
    python grpc_chat.py 127.0.0.1:50051 "Why is the sky blue?"

The server describes its own messages, so nothing needs to be generated from inference.proto.
If it has an API key, set RINGLET_API_KEY.
"""

import os
import sys
from collections.abc import Callable
from typing import Any

import grpc
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

SERVICE = "ringlet.v1.Inference"


class WithKey(
    grpc.UnaryUnaryClientInterceptor,  # type: ignore[misc]
    grpc.UnaryStreamClientInterceptor,  # type: ignore[misc]
    grpc.StreamStreamClientInterceptor,  # type: ignore[misc]
):
    """Adds the API key to every call, those of reflection too."""

    def __init__(self, key: str) -> None:
        self._metadata = [("authorization", f"Bearer {key}")]

    def _intercept(self, proceed: Callable[..., Any], details: Any, request: Any) -> Any:
        return proceed(details._replace(metadata=self._metadata), request)

    intercept_unary_unary = intercept_unary_stream = intercept_stream_stream = _intercept


def method(channel: grpc.Channel, name: str) -> Callable[..., Any]:
    """A function that takes the request's fields, and a `timeout` in seconds."""
    pool = DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
    found = pool.FindServiceByName(SERVICE).FindMethodByName(name)
    request, response = GetMessageClass(found.input_type), GetMessageClass(found.output_type)
    kind = channel.unary_stream if found.server_streaming else channel.unary_unary
    call = kind(f"/{SERVICE}/{name}", request.SerializeToString, response.FromString)
    return lambda timeout=600, **fields: call(request(**fields), timeout=timeout)


def main(address: str, question: str) -> None:
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as plain:
        channel = grpc.intercept_channel(plain, WithKey(os.environ.get("RINGLET_API_KEY", "")))
        chat = {"messages": [{"role": "user", "content": question}]}
        for response in method(channel, "Generate")(chat=chat, max_tokens=256):
            print(response.text, end="", flush=True)
    print()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
