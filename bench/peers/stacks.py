"""Models that are a plain list of layers and then Dense(1), in Keras and in PyTorch, and random sizes for them."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from typing import Any

Layers = list[list[Any]]  # Each is a kind and its sizes.


def keras_layers(layers: Layers) -> list[Any]:
    from keras import layers as L

    kinds: dict[str, Callable[..., Any]] = {
        "dense": lambda units: L.Dense(units, "relu"),
        "embedding": L.Embedding,
        "masking": L.Masking,
        "lstm": L.LSTM,
        "gru": L.GRU,
        "gru_sequence": lambda units: L.GRU(units, return_sequences=True),
        "bidirectional": lambda units: L.Bidirectional(L.LSTM(units)),
        "conv1d": lambda filters, size: L.Conv1D(filters, size, padding="same", activation="relu"),
        "conv2d": lambda filters, size, stride: L.Conv2D(filters, size, stride, "same", activation="relu"),
        "mean1d": L.GlobalAveragePooling1D,
        "mean2d": L.GlobalAveragePooling2D,
    }
    return [kinds[kind](*sizes) for kind, *sizes in layers]


def torch_model(features: int, layers: Layers) -> Any:
    import torch
    from torch import nn

    class Form(nn.Module):
        def __init__(self, function: Callable[[Any, Any], Any], module: Any = None) -> None:
            super().__init__()
            self.function, self.module = function, module

        def forward(self, x: Any) -> Any:
            return self.function(x, self.module)

    def last_state(x: Any, rnn: Any) -> Any:
        sequence, states = rnn(x)
        if layers[0][0] == "masking":  # The padding comes last, and running through it is faster than packing.
            return sequence[torch.arange(len(x)), x.any(-1).sum(1) - 1]
        return (states[0] if isinstance(states, tuple) else states).transpose(0, 1).flatten(1)

    # Each takes the number of its input's features first.
    kinds: dict[str, Callable[..., Any]] = {
        "dense": lambda n, units: nn.Sequential(nn.Linear(n, units), nn.ReLU(True)),
        "embedding": lambda n, vocabulary, width: nn.Embedding(vocabulary, width),
        "masking": nn.Identity,
        "lstm": lambda n, units: Form(last_state, nn.LSTM(n, units, batch_first=True)),
        "gru": lambda n, units: Form(last_state, nn.GRU(n, units, batch_first=True)),
        "gru_sequence": lambda n, units: Form(lambda x, m: m(x)[0], nn.GRU(n, units, batch_first=True)),
        "bidirectional": lambda n, units: Form(last_state, nn.LSTM(n, units, batch_first=True, bidirectional=True)),
        "conv1d": lambda n, filters, size: Form(
            lambda x, m: m(x.mT.unsqueeze(2)).relu_().squeeze(2).mT,  # Only 2D layers can stay channels-last.
            nn.Conv2d(n, filters, (1, size), padding=(0, size // 2)),
        ),
        "conv2d": lambda n, filters, size, stride: nn.Sequential(
            nn.Conv2d(n, filters, size, stride, size // 2), nn.ReLU(True)
        ),
        "mean1d": lambda n: Form(lambda x, m: x.mean(1)),
        "mean2d": lambda n: Form(lambda x, m: x.mean((2, 3))),
    }
    modules = []
    for kind, *sizes in layers:
        modules.append(kinds[kind](features, *sizes))
        if sizes:
            features = sizes[1] if kind == "embedding" else 2 * sizes[0] if kind == "bidirectional" else sizes[0]
    return nn.Sequential(*modules, nn.Linear(features, 1))


def random_stacks(seed: int, each: int) -> list[tuple[str, dict[str, Any]]]:
    """The name of a family, and a Workload's fields. Sizes are drawn evenly on a logarithmic scale."""
    generator = random.Random(seed)
    draw = lambda low, high: round(math.exp(generator.uniform(math.log(low), math.log(high))))
    units = lambda: draw(7, 512)
    stack = lambda shape, *layers, most=512: dict(batch=draw(1, most), shape=shape, layers=list(layers))
    sequence = lambda *layers: stack([draw(8, 100), draw(3, 128)], *layers)

    def images(size: int, stride: int) -> dict[str, Any]:
        side = draw(12, 64)
        convolutions = [["conv2d", draw(7, 128), size, stride] for _ in range(2)]
        return stack([side, side, draw(1, 64)], *convolutions, ["mean2d"], most=128)

    def changing_lengths() -> dict[str, Any]:
        lengths = generator.sample(range(10, 60), 12)
        return stack([max(lengths), draw(3, 128)], ["gru", draw(7, 256)], most=128) | dict(lengths=lengths)

    families: dict[str, Callable[[], dict[str, Any]]] = {
        "Dense": lambda: stack([draw(7, 1024)], ["dense", units()], ["dense", units()]),
        "LSTM": lambda: sequence(["lstm", units()]),
        "GRU": lambda: sequence(["gru", units()]),
        "Bidirectional": lambda: sequence(["bidirectional", units()]),
        "Masked": lambda: sequence(["masking"], ["lstm", units()]),
        "Changing lengths": changing_lengths,
        "A million words": lambda: stack([draw(8, 100)], ["embedding", 10**6, draw(7, 32)], ["gru", draw(7, 128)]),
        "Conv1D": lambda: sequence(*(["conv1d", draw(7, 256), 2 * draw(1, 4) + 1] for _ in range(2)), ["mean1d"]),
        "3×3": lambda: images(3, 1),
        "1×1": lambda: images(1, 1),
        "5×5": lambda: images(5, 1),
        "Strided": lambda: images(3, 2),
    }
    return [(name, make()) for name, make in families.items() for _ in range(each)]
