"""One small model for each kind of layer: Dense, the layer, a mean over the steps or pixels, and Dense(1)."""

from __future__ import annotations

from collections.abc import Callable
from random import randrange
from typing import Any

FEATURES, CHANNELS = 8, 32
SEQUENCE, IMAGE = (100, FEATURES), (32, 32, FEATURES)
# Each takes keras.layers and a symbol. The names of those for images end in "2d".
KERAS: dict[str, Callable[[Any, Any], Any]] = {
    "none": lambda L, x: x,
    "simple_rnn": lambda L, x: L.SimpleRNN(CHANNELS, return_sequences=True)(x),
    "bidirectional_lstm": lambda L, x: L.Bidirectional(L.LSTM(CHANNELS, return_sequences=True))(x),
    "masked_gru": lambda L, x: L.GRU(CHANNELS, return_sequences=True)(L.Masking()(x)),
    "gru_reset_before": lambda L, x: L.GRU(CHANNELS, return_sequences=True, reset_after=False)(x),
    "lstm_recurrent_dropout": lambda L, x: L.LSTM(CHANNELS, return_sequences=True, recurrent_dropout=0.2)(x),
    "time_distributed": lambda L, x: L.TimeDistributed(L.Dense(CHANNELS))(x),
    "repeat_vector": lambda L, x: L.Multiply()([x, L.RepeatVector(SEQUENCE[0])(L.GlobalAveragePooling1D()(x))]),
    "causal_conv1d": lambda L, x: L.Conv1D(CHANNELS, 3, padding="causal", dilation_rate=2)(x),
    "max_pooling1d": lambda L, x: L.MaxPooling1D()(x),
    "average_pooling1d": lambda L, x: L.AveragePooling1D(2)(x),
    "global_max_pooling1d": lambda L, x: L.GlobalMaxPooling1D(keepdims=True)(x),
    "layer_normalization": lambda L, x: L.LayerNormalization()(x),
    "softmax": lambda L, x: L.Softmax()(x),
    "permute_reshape": lambda L, x: L.Reshape((-1, CHANNELS))(L.Permute((2, 1))(x)),
    "none_2d": lambda L, x: x,
    "batch_normalization_2d": lambda L, x: L.BatchNormalization()(x),
    "global_max_pooling2d": lambda L, x: L.GlobalMaxPooling2D(keepdims=True)(x),
    "spatial_dropout2d": lambda L, x: L.SpatialDropout2D(0.2)(x),
    "zero_padding2d": lambda L, x: L.ZeroPadding2D()(x),
    "up_sampling2d": lambda L, x: L.UpSampling2D()(x),
    "bilinear_up_sampling2d": lambda L, x: L.UpSampling2D(interpolation="bilinear")(x),
    "resizing_2d": lambda L, x: L.Resizing(48, 24)(x),
    "random_flip_2d": lambda L, x: L.RandomFlip()(x),
    "random_crop_2d": lambda L, x: L.RandomCrop(28, 28)(x),
    "merges_2d": lambda L, x: L.Average()([L.Add()([x, x]), L.Subtract()([L.Multiply()([x, x]), x])]),
    "rescaling_normalization_2d": lambda L, x: L.Normalization(mean=0.5, variance=2.0)(L.Rescaling(2.0, 1.0)(x)),
    "relu_2d": lambda L, x: L.ReLU()(x),
    "leaky_relu_2d": lambda L, x: L.LeakyReLU()(x),
    "gelu_2d": lambda L, x: L.Activation("gelu")(x),
}


def input_shape(name: str) -> tuple[int, ...]:
    return IMAGE if name.endswith("2d") else SEQUENCE


def keras_model(name: str) -> Any:
    import keras
    from keras import layers as L

    x = keras.Input(input_shape(name), name="x0")
    pooling = L.GlobalAveragePooling2D() if name.endswith("2d") else L.GlobalAveragePooling1D()
    return keras.Model(x, L.Dense(1)(pooling(KERAS[name](L, L.Dense(CHANNELS)(x)))))


def torch_model(name: str) -> Any:
    """None where PyTorch has no such layer. Images come and stay channels-last in memory."""
    import torch
    import torch.nn.functional as F
    from torch import nn

    c = CHANNELS
    first = lambda x, m: m(x)[0]
    apply = lambda x, m: m(x)
    forms: dict[str, tuple[Callable[[Any, Any], Any], Any]] = {
        "none": (apply, nn.Identity()),
        "simple_rnn": (first, nn.RNN(c, c, batch_first=True)),
        "bidirectional_lstm": (first, nn.LSTM(c, c, batch_first=True, bidirectional=True)),
        "time_distributed": (apply, nn.Linear(c, c)),
        "repeat_vector": (lambda x, m: x * x.mean(1, keepdim=True), None),
        "causal_conv1d": (lambda x, m: m(F.pad(x.mT, (4, 0))).mT, nn.Conv1d(c, c, 3, dilation=2)),
        "max_pooling1d": (lambda x, m: F.max_pool1d(x.mT, 2).mT, None),
        "average_pooling1d": (lambda x, m: F.avg_pool1d(x.mT, 2).mT, None),
        "global_max_pooling1d": (lambda x, m: x.amax(1, keepdim=True), None),
        "layer_normalization": (apply, nn.LayerNorm(c)),
        "softmax": (apply, nn.Softmax(-1)),
        "permute_reshape": (lambda x, m: x.mT.reshape(len(x), -1, c), None),
        "none_2d": (apply, nn.Identity()),
        "batch_normalization_2d": (apply, nn.BatchNorm2d(c)),
        "global_max_pooling2d": (apply, nn.AdaptiveMaxPool2d(1)),
        "spatial_dropout2d": (apply, nn.Dropout2d(0.2)),
        "zero_padding2d": (apply, nn.ZeroPad2d(1)),
        "up_sampling2d": (apply, nn.Upsample(scale_factor=2)),
        "bilinear_up_sampling2d": (apply, nn.Upsample(scale_factor=2, mode="bilinear")),
        "resizing_2d": (apply, nn.Upsample((48, 24), mode="bilinear")),
        "random_flip_2d": (lambda x, m: x.flip(2, 3).where(torch.rand(len(x), 1, 1, 1) < 0.5, x), None),
        "random_crop_2d": (lambda x, m: x.narrow(2, randrange(5), 28).narrow(3, randrange(5), 28), None),
        "merges_2d": (lambda x, m: ((x + x) + (x * x - x)) / 2, None),
        "rescaling_normalization_2d": (lambda x, m: (x * 2 + 1 - 0.5) / 2**0.5, None),
        "relu_2d": (apply, nn.ReLU(True)),
        "leaky_relu_2d": (apply, nn.LeakyReLU(0.3, True)),
        "gelu_2d": (apply, nn.GELU()),
    }
    if name not in forms:
        return None
    images = name.endswith("2d")

    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.form, self.layer = forms[name]
            self.first, self.last = nn.Linear(FEATURES, c), nn.Linear(2 * c if "bidirectional" in name else c, 1)

        def forward(self, x: Any) -> Any:
            x = self.first(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2) if images else self.first(x)
            return self.last(self.form(x, self.layer).mean((2, 3) if images else 1))

    return Model()
