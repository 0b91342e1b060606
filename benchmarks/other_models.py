"""Further workloads, with odd sizes and other layers, which show whether the speed is general."""

import math

from workloads import (
    classifier,
    conv_bn,
    labels,
    mlp,
    normal,
    pooled_head,
    seeded,
    training,
    workload,
)


def module(fw, forward, **parts):
    """A module with those parts, whose forward is `forward(self, x)`."""
    made = type("Model", (fw.nn.Module,), {"forward": forward})()
    for name, part in parts.items():
        made.add_module(name, part)
    return made


def regression(fw, device, model, *shape):
    fw.manual_seed(0)  # for dropout
    model, x = seeded(fw, device, model), normal(fw, device, *shape)
    with fw.no_grad():
        y = normal(fw, device, *model(x).shape, seed=9)
    optimizer = fw.optim.Adam(model.parameters(), lr=1e-5)
    return training(optimizer, lambda: fw.nn.functional.mse_loss(model(x), y))


@workload("other")
def encoder(fw, device):
    layer = fw.nn.TransformerEncoderLayer(96, 4, 200, 0.1, batch_first=True)
    return regression(fw, device, fw.nn.TransformerEncoder(layer, 2), 13, 77, 96)


@workload("other")
def spelled_out_gpt(fw, device):
    nn, future = fw.nn, fw.ones(100, 100, device=device).tril() == 0

    def forward(self, x):
        parts = self.qkv(self.norm(x)).chunk(3, -1)
        q, k, v = (t.view(9, 100, 6, 16).transpose(1, 2) for t in parts)
        weights = (q @ k.mT * 0.25).masked_fill(future, -math.inf).softmax(-1)
        x = x + self.out((weights @ v).transpose(1, 2).reshape(x.shape))
        x = x * (x.pow(2).mean(-1, keepdim=True) + 1e-5).rsqrt()
        return x + self.down(nn.functional.silu(self.gate(x)) * self.up(x))

    def block():
        sizes = {
            "qkv": (96, 288),
            "out": (96, 96),
            "gate": (96, 250),
            "up": (96, 250),
            "down": (250, 96),
        }
        return module(
            fw, forward, norm=nn.RMSNorm(96), **{k: nn.Linear(*v) for k, v in sizes.items()}
        )

    return regression(fw, device, nn.Sequential(block(), block()), 9, 100, 96)


@workload("other")
def gru(fw, device):
    model = module(fw, lambda self, x: self.rnn(x)[0], rnn=fw.nn.GRU(37, 101, bidirectional=True))
    return regression(fw, device, model, 43, 19, 37)


@workload("other")
def lstm_cell(fw, device):
    def forward(self, x):
        state = None
        return fw.stack([(state := self.cell(step, state))[0] for step in x])

    return regression(fw, device, module(fw, forward, cell=fw.nn.LSTMCell(20, 51)), 30, 17, 20)


@workload("other")
def unet(fw, device):
    nn, F = fw.nn, fw.nn.functional

    def block(c_in, c_out):
        return nn.Sequential(
            nn.Conv2d(c_in, c_out, 3, padding=1), nn.GroupNorm(4, c_out), nn.SiLU()
        )

    def forward(self, x):
        x = self.top(x)
        deep = F.interpolate(self.bottom(F.avg_pool2d(x, 2)), scale_factor=2)
        return self.head(self.join(fw.cat([deep, x], 1)))

    parts = {"top": block(3, 24), "bottom": block(24, 48), "join": block(72, 24)}
    return regression(
        fw, device, module(fw, forward, **parts, head=nn.Conv2d(24, 3, 3)), 7, 3, 46, 46
    )


@workload("other")
def dcgan(fw, device):
    nn, layers = fw.nn, []
    for c_in, c_out, stride in [(50, 128, 1), (128, 64, 2), (64, 32, 2)]:
        grow = nn.ConvTranspose2d(c_in, c_out, 4, stride, stride - 1, bias=False)
        layers += [grow, nn.BatchNorm2d(c_out), nn.ReLU(True)]
    layers += [nn.ConvTranspose2d(32, 3, 4, 2, 1), nn.Tanh()]
    for c_in, c_out in [(3, 32), (32, 64), (64, 128)]:
        shrink = nn.Conv2d(c_in, c_out, 4, 2, 1, bias=False)
        layers += [shrink, nn.BatchNorm2d(c_out), nn.LeakyReLU(0.2, True)]
    return regression(fw, device, nn.Sequential(*layers, nn.Conv2d(128, 1, 4)), 32, 50, 1, 1)


@workload("other")
def lenet(fw, device):
    nn = fw.nn
    model = nn.Sequential(
        *(nn.Conv2d(3, 6, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.AvgPool2d(2)),
        *(nn.Flatten(), mlp(fw, [400, 120, 10], nn.ReLU)),
    )
    return classifier(fw, device, model, (50, 3, 32, 32), lambda p: fw.optim.RMSprop(p, lr=1e-5))


@workload("other")
def temporal_convnet(fw, device):
    nn = fw.nn
    layers = [nn.Conv1d(5, 48, 7, padding=3)]
    for gap in (1, 2, 4):
        conv = nn.Conv1d(48, 48, 3, padding=gap, dilation=gap, bias=False)
        layers += [conv, nn.BatchNorm1d(48), nn.ELU(), nn.Dropout(0.1)]
    return regression(fw, device, nn.Sequential(*layers, nn.MaxPool1d(3)), 15, 5, 701)


@workload("other")
def vae(fw, device):
    nn, pixels = fw.nn, normal(fw, device, 128, 784).sigmoid()
    halves = nn.ModuleList([mlp(fw, [784, 400, 40], nn.ReLU), mlp(fw, [20, 400, 784], nn.ReLU)])
    encode, decode = seeded(fw, device, halves)
    fw.manual_seed(0)

    def loss():
        mean, log_variance = encode(pixels).chunk(2, 1)
        guess = decode(mean + fw.randn_like(mean) * (0.5 * log_variance).exp()).sigmoid()
        divergence = 0.5 * (mean**2 + log_variance.exp() - log_variance - 1).sum()
        return nn.functional.binary_cross_entropy(guess, pixels, reduction="sum") + divergence

    return training(fw.optim.Adam(halves.parameters(), lr=1e-5), loss)


@workload("other")
def tabular(fw, device):
    nn, layers = fw.nn, []
    for width in (57, 300):
        layers += [
            nn.Linear(width, 300, False),
            nn.BatchNorm1d(300),
            nn.Hardswish(),
            nn.Dropout(0.2),
        ]
    return regression(fw, device, nn.Sequential(*layers, nn.Linear(300, 30)), 500, 57)


@workload("other")
def volumes(fw, device):
    nn = fw.nn
    model = nn.Sequential(
        *(nn.Conv3d(2, 16, 3, padding=1, bias=False), nn.InstanceNorm3d(16), nn.ReLU()),
        *(nn.MaxPool3d(2), nn.Conv3d(16, 32, 3, padding=1)),
    )
    return regression(fw, device, model, 4, 2, 20, 30, 30)


@workload("other")
def convnext(fw, device):
    nn = fw.nn

    def forward(self, x):
        pixels = self.spread(x).permute(0, 2, 3, 1)
        return self.grouped(x + self.mix(pixels).permute(0, 3, 1, 2))

    def block():
        mix = nn.Sequential(nn.LayerNorm(40), mlp(fw, [40, 160, 40], nn.GELU))
        spread, grouped = (
            nn.Conv2d(40, 40, 7, 1, 3, groups=40),
            nn.Conv2d(40, 40, 3, 1, 1, groups=10),
        )
        return module(fw, forward, spread=spread, mix=mix, grouped=grouped)

    return regression(
        fw, device, nn.Sequential(nn.Conv2d(3, 40, 4, 4), block(), block()), 16, 3, 76, 76
    )


@workload("other")
def gated_messages(fw, device):
    sources, targets = labels(fw, device, 3000, 2, 20_000)

    def forward(self, x):
        nodes = self.mix(x)
        messages = nodes[sources] * nodes.index_select(0, targets).sigmoid()
        return fw.zeros_like(nodes).index_add(0, targets, messages).tanh()

    layers = [module(fw, forward, mix=fw.nn.Linear(50, 50)) for _ in range(2)]
    return regression(fw, device, fw.nn.Sequential(*layers), 3000, 50)


@workload("other")
def large_vocabulary(fw, device):
    nn, words = fw.nn, labels(fw, device, 9001, 700)
    model = seeded(fw, device, nn.Sequential(nn.Embedding(9001, 100), nn.Linear(100, 9001)))
    optimizer = fw.optim.SGD(model.parameters(), 0.1)
    return training(optimizer, lambda: nn.functional.nll_loss(model(words).log_softmax(1), words))


@workload("other")
def one_image(fw, device):
    nn = fw.nn
    layers, c_in = [*conv_bn(fw, 3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
    for c_out in (64, 128, 256, 512):
        layers += [*conv_bn(fw, c_in, c_out, 3, c_out // c_in), nn.ReLU(True)]
        layers += [*conv_bn(fw, c_out, c_out, 3), nn.ReLU(True)]
        c_in = c_out
    model = seeded(fw, device, nn.Sequential(*layers, *pooled_head(fw, 512))).eval()
    x = normal(fw, device, 1, 3, 224, 224)
    return fw.no_grad()(lambda: model(x))
