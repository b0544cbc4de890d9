"""From rows to tensors: samples, batches, statistics, splits, decoding and LeRobot."""

from .samples import Samples

__all__ = ["Samples"]
