"""Turns bytes into images, video frames and point clouds."""

from .decoder import Decoder
from .detect import decoder_for
from .origin import Origin

__all__ = ["Decoder", "Origin", "decoder_for"]
