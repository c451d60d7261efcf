"""The offsets that a user names, or that lie beside the images: typed text, or a file in any format for lists."""

from cestkit.io.sources import protocol_beside, read_protocol

__all__ = ["protocol_beside", "read_protocol"]
