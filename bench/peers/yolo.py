"""Redmon and Farhadi's YOLOv3 with 80 classes, for inference, in Keras and in PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

GRID_VALUES = 3 * (5 + 80)


def grids(x: Any, block: Callable[..., Any], head: Callable[[Any], Any], join: Callable[[Any, Any], Any]) -> list[Any]:
    """`block(x, filters, size, stride)` is a convolution with its normalisation and activation. `join` upsamples."""
    x, stages, filters = block(x, 32, 3, 1), [], 32
    for count in (1, 2, 8, 8, 4):
        filters *= 2
        x = block(x, filters, 3, 2)
        for _ in range(count):
            x = x + block(block(x, filters // 2, 1, 1), filters, 3, 1)
        stages.append(x)
    found: list[Any] = []
    for stage in stages[:1:-1]:
        if found:
            x = join(block(x, filters // 2, 1, 1), stage)
        for i in range(5):
            x = block(x, filters, 3, 1) if i % 2 else block(x, filters // 2, 1, 1)
        found.append(head(block(x, filters, 3, 1)))
        filters //= 2
    return found


def keras_model(side: int) -> Any:
    import keras
    from keras import layers as L

    def block(x: Any, filters: int, size: int, stride: int) -> Any:
        x = L.ZeroPadding2D(((1, 0), (1, 0)))(x) if stride > 1 else x
        x = L.Conv2D(filters, size, stride, "valid" if stride > 1 else "same", use_bias=False)(x)
        return L.LeakyReLU(0.1)(L.BatchNormalization()(x))

    image = keras.Input((side, side, 3), name="x0")
    head = lambda x: L.Conv2D(GRID_VALUES, 1)(x)
    return keras.Model(image, grids(image, block, head, lambda x, y: L.Concatenate()([L.UpSampling2D()(x), y])))


def torch_model() -> Any:
    """Each normalisation is folded into its convolution, as one would for speed."""
    import torch
    import torch.nn.functional as F
    from torch import nn

    class Yolo(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.convolutions = nn.ModuleList()
            self(torch.zeros(1, 3, 32, 32))  # The first call makes the layers.

        def forward(self, image: Any) -> list[Any]:
            used = 0

            def convolve(x: Any, filters: int, size: int, stride: int) -> Any:
                nonlocal used
                if used == len(self.convolutions):
                    self.convolutions.append(nn.Conv2d(x.shape[1], filters, size, stride, size // 2))
                used += 1
                return self.convolutions[used - 1](x)

            block = lambda *arguments: F.leaky_relu_(convolve(*arguments), 0.1)
            join = lambda x, y: torch.cat([F.interpolate(x, scale_factor=2), y], 1)
            return grids(image, block, lambda x: convolve(x, GRID_VALUES, 1, 1), join)

    return Yolo()
