"""The group `infer`: trained models that answer one request."""

from workloads import conv_bn, labels, mlp, normal, pooled_head, residual, seeded, workload


def inference(fw, model, run, *inputs):
    def step():
        with fw.no_grad():
            return run(*inputs)

    step.model, step.run, step.inputs = model, run, inputs  # for export
    return step


def rms_norm(fw, x, weight):
    return weight * (x * fw.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5))


def rotate(fw, x, cos, sin):
    first, second = x.chunk(2, dim=-1)
    return x * cos + fw.cat((-second, first), dim=-1) * sin


def llama(fw, device, width, hidden, depth, heads, shared_heads, vocab):
    """A decoder written as model libraries write it: norms and rotations from plain ops."""
    nn, F = fw.nn, fw.nn.functional
    size = width // heads

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.first_weight, self.second_weight = (nn.Parameter(fw.ones(width)) for _ in "ab")
            self.q, self.out = (nn.Linear(width, width, bias=False) for _ in "ab")
            self.k, self.v = (nn.Linear(width, shared_heads * size, bias=False) for _ in "ab")
            self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in "ab")
            self.down = nn.Linear(hidden, width, bias=False)

        def forward(self, x, cos, sin, past):
            h = rms_norm(fw, x, self.first_weight)
            q, k, v = (
                f(h).view(*h.shape[:2], -1, size).transpose(1, 2) for f in (self.q, self.k, self.v)
            )
            q, k = rotate(fw, q, cos, sin), rotate(fw, k, cos, sin)
            if past is not None:
                k, v = fw.cat((past[0], k), dim=2), fw.cat((past[1], v), dim=2)
            y = F.scaled_dot_product_attention(q, k, v, is_causal=past is None, enable_gqa=True)
            x = x + self.out(y.transpose(1, 2).reshape(x.shape))
            h = rms_norm(fw, x, self.second_weight)
            return x + self.down(F.silu(self.gate(h)) * self.up(h))

    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(vocab, width)
            self.blocks = nn.ModuleList(Block() for _ in range(depth))

        def forward(self, tokens, past=None):
            angles = (
                fw.arange(tokens.shape[1], device=device)[:, None]
                + fw.arange(size, device=device) / size
            )
            x, cos, sin = self.table(tokens), angles.cos(), angles.sin()
            for block in self.blocks:
                x = block(x, cos, sin, past)
            return F.linear(x, self.table.weight)

    return seeded(fw, device, Decoder())


@workload("infer")
def llama_token(fw, device):
    model, token = llama(fw, device, 576, 1536, 8, 9, 3, 8192), labels(fw, device, 8192, 1, 1)
    past = normal(fw, device, 1, 3, 200, 64), normal(fw, device, 1, 3, 200, 64, seed=8)
    return inference(fw, model, lambda token, *past: model(token, past), token, *past)


@workload("infer")
def bert_sentence(fw, device):
    def layer():
        return fw.nn.TransformerEncoderLayer(384, 12, 1536, activation="gelu", batch_first=True)

    layers = seeded(fw, device, fw.nn.ModuleList(layer() for _ in range(6))).eval()
    x, padding = normal(fw, device, 2, 48, 384), fw.arange(48, device=device).expand(2, 48) >= 40

    def run(y, padding):
        for encode in layers:
            y = encode(y, src_key_padding_mask=padding)
        return y[:, 0]

    return inference(fw, layers, run, x, padding)


@workload("infer")
def resnet_image(fw, device):
    nn = fw.nn
    layers, c_in = [*conv_bn(fw, 3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for c_out in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = c_out // c_in
        body = [
            *conv_bn(fw, c_in, c_out, 3, stride),
            nn.ReLU(inplace=True),
            *conv_bn(fw, c_out, c_out, 3),
        ]
        layers.append(
            residual(fw, body, conv_bn(fw, c_in, c_out, 1, 2) if stride > 1 else [], fw.relu)
        )
        c_in = c_out
    model = seeded(fw, device, nn.Sequential(*layers, *pooled_head(fw, c_in))).eval()
    x = normal(fw, device, 1, 3, 224, 224)
    return inference(fw, model, model, x)


@workload("infer")
def policy_action(fw, device):
    model, x = seeded(fw, device, mlp(fw, [8, 64, 64, 4], fw.nn.Tanh)), normal(fw, device, 1, 8)
    action = labels(fw, device, 4, 1)

    def run(x, action):
        policy = fw.distributions.Categorical(logits=model(x))
        return policy.log_prob(action) + policy.entropy()

    return inference(fw, model, run, x, action)
