"""Every layer, with the arguments to build it and the inputs to call it on."""

import numpy as np


def floats(*shape, low=-2, high=2):
    return np.random.default_rng(shape).uniform(low, high, shape).astype(np.float32)


def labels(count, *shape):
    return np.random.default_rng(shape).integers(0, count, shape)


LAYERS = {}


def layer(name, *args, on, about="", **kwargs):
    """`on` has the positional inputs; a dict at its end has the keyword ones."""
    LAYERS[f"{name} {about}".strip()] = name, args, kwargs, on if isinstance(on, list) else [on]


def build(fw, case, device="cpu"):
    """The layer, its positional inputs, and its keyword inputs."""
    name, args, kwargs, inputs = LAYERS[case]

    def convert(value, tracked):
        if isinstance(value, (tuple, list)):
            return type(value)(convert(item, tracked) for item in value)
        if not isinstance(value, np.ndarray):
            return value
        return fw.tensor(value, device=device, requires_grad=tracked and value.dtype.kind == "f")

    module = getattr(fw.nn, name)(*args, **{k: convert(v, False) for k, v in kwargs.items()})
    *positional, keywords = inputs if isinstance(inputs[-1], dict) else (*inputs, {})
    keywords = {key: convert(value, False) for key, value in keywords.items()}
    return module.to(device), convert(positional, True), keywords


ROWS, LINE, IMAGE, VOLUME = floats(5, 4), floats(2, 4, 7), floats(2, 4, 6, 5), floats(2, 4, 4, 5, 4)
OTHER, CHANCES = floats(4, 5).T.copy(), floats(5, 4, low=0.1, high=0.9)
STEPS, MEMORY = floats(5, 3, 4), floats(6, 3, 4)
CAUSAL = np.triu(np.ones((5, 5), bool), 1)
PADDING = np.arange(6) >= np.array([[6], [4], [2]])

# fmt: off
for name in """Tanh Sigmoid LogSigmoid Softsign ReLU ReLU6 LeakyReLU ELU CELU SELU GELU SiLU Mish
        Hardsigmoid Hardswish Hardtanh Softplus GLU PReLU Dropout Identity Tanhshrink Hardshrink
        Softshrink RReLU AlphaDropout""".split():  # noqa: SIM905
    layer(name, on=ROWS)
for name in ("Softmax", "Softmin", "LogSoftmax", "Flatten"):
    layer(name, 1, on=LINE)
layer("Threshold", 0.5, -1.0, on=ROWS)
layer("PReLU", 4, 0.1, on=IMAGE, about="by channel")
layer("Linear", 4, 3, on=STEPS)
layer("Bilinear", 4, 4, 3, on=[ROWS, OTHER])
layer("Embedding", 6, 3, padding_idx=-2, on=labels(6, 4, 5))
layer("Embedding", 6, 3, max_norm=1.0, on=labels(6, 4, 5), about="max_norm")
layer("EmbeddingBag", 6, 3, padding_idx=-2, on=labels(6, 4, 5))
layer("EmbeddingBag", 6, 3, 1.0, mode="max", on=[labels(6, 9), np.array([0, 4, 4])], about="max")
layer("EmbeddingBag", 6, 3, mode="sum", include_last_offset=True, about="weighted",
      on=[labels(6, 9), np.array([0, 4, 9]), floats(9)])
layer("AdaptiveLogSoftmaxWithLoss", 4, 9, [2, 5], 2.0, True, on=[ROWS, np.array([8, 0, 2, 4, 1])])
layer("LinearCrossEntropyLoss", 4, 3, out_features=(2,), bias=True, weight=CHANCES[0, :3],
      on=[ROWS, labels(3, 5, 2)])

for rank, x in enumerate((LINE, IMAGE, VOLUME), 1):
    layer(f"Conv{rank}d", 4, 6, 3, stride=2, padding=1, groups=2, on=x)
    layer(f"Conv{rank}d", 4, 2, 2, padding="same", padding_mode="reflect", on=x, about="reflect")
    layer(f"ConvTranspose{rank}d", 4, 6, 3, 2, 1, 1, groups=2, on=x)
    layer(f"MaxPool{rank}d", 3, 2, 1, ceil_mode=True, on=x)
    layer(f"AvgPool{rank}d", 2, on=x)
    layer(f"LPPool{rank}d", 2, 2, ceil_mode=True, on=x)
    places = np.arange(x[0, 0].size).reshape(x.shape[2:]) * 2 + labels(2, *x.shape)
    layer(f"MaxUnpool{rank}d", 2, on=[x, places])
    layer(f"AdaptiveAvgPool{rank}d", 3, on=x)
    layer(f"AdaptiveMaxPool{rank}d", 2, return_indices=True, on=x)
    layer(f"BatchNorm{rank}d", 4, on=x)
    layer(f"InstanceNorm{rank}d", 4, on=x)
    layer(f"InstanceNorm{rank}d", 4, affine=True, track_running_stats=True, on=x[0],
          about="tracked")
    layer(f"Dropout{rank}d", 0.4, on=x)
    layer(f"ConstantPad{rank}d", (1, 2) * rank, 3.5, on=x)
    for kind in ("Zero", "Reflection", "Replication", "Circular"):
        layer(f"{kind}Pad{rank}d", 2, on=x)
layer("ConvTranspose2d", 4, 2, 3, 2, on=[IMAGE, {"output_size": (14, 11)}], about="output_size")
layer("FractionalMaxPool2d", (2, 3), (4, 2), return_indices=True, on=IMAGE,
      _random_samples=floats(2, 4, 2, low=0, high=1))
layer("FractionalMaxPool3d", 2, output_ratio=0.5, on=VOLUME)
layer("FeatureAlphaDropout", 0.3, on=IMAGE)
layer("Softmax2d", on=IMAGE)
layer("LocalResponseNorm", 2, 0.5, on=IMAGE)
layer("ChannelShuffle", 2, on=IMAGE)
layer("UpsamplingNearest2d", scale_factor=2, on=IMAGE)
layer("UpsamplingBilinear2d", (4, 9), on=IMAGE)
layer("GroupNorm", 2, 4, on=IMAGE)
layer("LayerNorm", (6, 5), on=IMAGE)
layer("LayerNorm", 4, bias=False, on=STEPS, about="no bias")
layer("RMSNorm", 4, on=STEPS)
layer("Unflatten", 1, (2, -1), on=LINE)
layer("PixelShuffle", 2, on=IMAGE)
layer("PixelUnshuffle", 2, on=floats(2, 1, 4, 6))
layer("Unfold", 2, padding=1, on=IMAGE)
layer("Fold", (2, 8), 2, on=LINE)
layer("Upsample", scale_factor=2, on=IMAGE)
layer("Upsample", (4, 9), mode="bilinear", align_corners=True, on=IMAGE, about="bilinear")

for name in ("L1Loss", "MSELoss", "SmoothL1Loss", "HuberLoss",
             "CosineSimilarity", "PairwiseDistance"):
    layer(name, on=[ROWS, OTHER])
layer("KLDivLoss", reduction="batchmean", on=[ROWS, CHANCES])
layer("BCELoss", weight=CHANCES[0], on=[CHANCES, {"target": CHANCES[::-1].copy()}])
layer("BCEWithLogitsLoss", pos_weight=CHANCES[0], reduction="sum", on=[ROWS, CHANCES])
layer("NLLLoss", ignore_index=1, on=[ROWS, labels(4, 5)])
layer("CrossEntropyLoss", weight=CHANCES[0], label_smoothing=0.1, on=[ROWS, labels(4, 5)])
layer("MarginRankingLoss", 0.5, on=[ROWS, OTHER, {"target": np.sign(ROWS[::-1])}])
layer("TripletMarginLoss", swap=True, on=[ROWS, OTHER, CHANCES])
layer("TripletMarginWithDistanceLoss", swap=True, on=[ROWS, OTHER, CHANCES])
layer("CosineEmbeddingLoss", 0.1, on=[ROWS, OTHER, {"target": np.sign(ROWS[:, 0])}])
layer("HingeEmbeddingLoss", 0.7, on=[ROWS, {"target": np.sign(OTHER)}])
layer("SoftMarginLoss", on=[ROWS, {"target": np.sign(OTHER)}])
layer("MultiMarginLoss", 2, 0.7, weight=CHANCES[0], on=[ROWS, labels(4, 5)])
layer("MultiLabelMarginLoss", reduction="none", on=[ROWS, labels(5, 5, 4) - 1])
layer("MultiLabelSoftMarginLoss", weight=CHANCES[0], on=[ROWS, CHANCES])
layer("PoissonNLLLoss", full=True, on=[ROWS, CHANCES * 4])
layer("GaussianNLLLoss", full=True, eps=0.3, on=[ROWS, OTHER, CHANCES])
layer("CTCLoss", 3, on=[MEMORY, labels(3, 3, 2), (6, 4, 5), (2, 1, 0)])

for name in ("RNN", "GRU", "LSTM"):
    h = floats(4, 5, 3)
    layer(name, 4, 3, on=STEPS)
    layer(name, 4, 3, bias=False, on=ROWS, about="unbatched")
    layer(name, 4, 3, 2, batch_first=True, dropout=0.3, bidirectional=True, about="stacked",
          on=[STEPS, (h, h + 1) if name == "LSTM" else h])
    layer(f"{name}Cell", 4, 3, on=[ROWS, (h[0], h[1]) if name == "LSTM" else h[0]])
    layer(f"{name}Cell", 4, 3, False, on=ROWS[0], about="unbatched")
layer("RNN", 4, 3, 2, "relu", on=STEPS, about="relu")
layer("LSTM", 4, 5, 2, proj_size=2, bidirectional=True, on=STEPS, about="projected")

layer("MultiheadAttention", 4, 2, 0.2, on=[STEPS, MEMORY, MEMORY, {"key_padding_mask": PADDING}])
layer("MultiheadAttention", 4, 2, add_bias_kv=True, add_zero_attn=True, about="extra keys",
      on=[STEPS, STEPS, STEPS, {"attn_mask": floats(6, 5, 5), "average_attn_weights": False}])
layer("MultiheadAttention", 4, 1, 0.2, False, kdim=7, vdim=7, batch_first=True, about="other sizes",
      on=[floats(2, 3, 4), LINE, LINE, {"need_weights": False}])
layer("MultiheadAttention", 4, 2, on=[ROWS, OTHER, OTHER, {"attn_mask": CAUSAL}], about="unbatched")
layer("TransformerEncoderLayer", 4, 2, 8, on=[STEPS, {"src_mask": CAUSAL, "is_causal": True}])
layer("TransformerEncoderLayer", 4, 2, 8, 0.2, "gelu", batch_first=True, norm_first=True, on=STEPS,
      about="norm first")
layer("TransformerDecoderLayer", 4, 2, 8, batch_first=True, on=[STEPS, floats(5, 2, 4)])
layer("Transformer", 4, 2, 2, 2, 8, on=[MEMORY, STEPS, {
    "tgt_mask": CAUSAL, "src_key_padding_mask": PADDING, "memory_key_padding_mask": PADDING}])
