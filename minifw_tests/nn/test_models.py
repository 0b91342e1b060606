"""Small models of many kinds follow PyTorch's losses for twenty steps, from the same seed."""

import pytest

import minifw
from minifw_tests.comparing import assert_agree


def train(optimizer, loss_of):
    def closure():
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        return loss

    return [optimizer.step(closure).detach() for _ in range(20)]


def block(fw, inputs, outputs, size, activation, **options):
    conv = fw.nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False, **options)
    return fw.nn.Sequential(conv, fw.nn.BatchNorm2d(outputs), activation)


def classify(fw, *layers):
    nn = fw.nn
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3))
    images, labels = fw.randn(6, 3, 8, 8), fw.randint(3, (6,))
    optimizer = fw.optim.SGD(model.parameters(), 0.02, momentum=0.9, weight_decay=1e-3)
    return train(optimizer, lambda: nn.functional.cross_entropy(model(images), labels))


def resnet(fw):
    nn = fw.nn

    class Residual(nn.Module):
        def __init__(self, inputs, stride):
            super().__init__()
            first = block(fw, inputs, 8, 3, nn.ReLU(inplace=True), stride=stride)
            self.body = nn.Sequential(first, block(fw, 8, 8, 3, nn.Identity()))
            self.shortcut = nn.Conv2d(inputs, 8, 1, stride) if stride > 1 else nn.Identity()

        def forward(self, x):
            y = self.body(x)
            y += self.shortcut(x)
            return y.relu_()

    return classify(fw, block(fw, 3, 4, 3, nn.ReLU()), Residual(4, 2), Residual(8, 1))


def depthwise(fw):
    nn = fw.nn
    expand, project = block(fw, 3, 12, 1, nn.ReLU6()), block(fw, 12, 8, 1, nn.SiLU())
    return classify(
        fw, expand, block(fw, 12, 12, 3, nn.Hardswish(), groups=12), project, nn.Dropout2d(0.1)
    )


def unet(fw):
    nn = fw.nn
    parts = nn.ModuleDict(
        {
            "down": nn.Sequential(nn.Conv2d(1, 4, 3, padding="same"), nn.GroupNorm(2, 4), nn.ELU()),
            "bottom": nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(4, 8, 3, padding=1), nn.GELU()),
            "up": nn.ConvTranspose2d(8, 4, 2, 2),
            "head": nn.Conv2d(16, 1, 1),
        }
    )
    images, smooth = fw.randn(3, 1, 8, 8), nn.Upsample(scale_factor=2, mode="bilinear")

    def loss():
        skip = parts["down"](images)
        low = parts["bottom"](skip)
        logits = parts["head"](fw.cat([skip, parts["up"](low), smooth(low)], 1))
        return nn.BCEWithLogitsLoss()(logits, (images > 0).float())

    return train(fw.optim.Adam(parts.parameters(), 3e-3), loss)


def gan_with_gradient_penalty(fw):
    nn = fw.nn
    maker = nn.Sequential(
        nn.Linear(3, 16), nn.Unflatten(1, (4, 2, 2)), nn.Tanh(), nn.ConvTranspose2d(4, 1, 2, 2)
    )
    first = nn.utils.spectral_norm(nn.Conv2d(1, 4, 3, 1, 1))
    critic = nn.Sequential(
        first, nn.LeakyReLU(0.2), nn.Flatten(), nn.LayerNorm(64), nn.Linear(64, 1, bias=False)
    )
    optimizers = [fw.optim.RMSprop(part.parameters(), 1e-3) for part in (critic, maker)]
    losses = []
    for _ in range(20):
        real, fake = fw.rand(5, 1, 4, 4), maker(fw.randn(5, 3))
        mixed = fw.lerp(real, fake.detach(), fw.rand(5, 1, 1, 1)).requires_grad_()
        (slope,) = fw.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
        penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
        for optimizer in optimizers:
            for_critic = optimizer is optimizers[0]
            loss = (
                critic(fake.detach()).mean() - critic(real).mean() + penalty
                if for_critic
                else -critic(fake).mean()
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
    return losses


def vae(fw):
    nn, distributions = fw.nn, fw.distributions
    model = nn.ModuleList([nn.Linear(6, 4), nn.utils.weight_norm(nn.Linear(2, 6))])
    data = fw.rand(10, 6).round()

    def loss():
        mean, spread = model[0](data).chunk(2, 1)
        posterior = distributions.Normal(mean, nn.functional.softplus(spread))
        fit = distributions.Bernoulli(logits=model[1](posterior.rsample())).log_prob(data)
        return (
            distributions.kl_divergence(posterior, distributions.Normal(0.0, 1.0)).sum() - fit.sum()
        ) / 10

    return train(fw.optim.Adagrad(model.parameters(), 0.05), loss)


def lstm_language_model(fw):
    nn = fw.nn
    model = nn.ModuleList([nn.Embedding(11, 6), nn.LSTM(6, 6, 2, dropout=0.2), nn.Linear(6, 11)])
    embed, rnn, decode = model
    decode.weight = embed.weight
    optimizer, state, losses = fw.optim.SGD(model.parameters(), 0.5), None, []
    for text in fw.randint(11, (20, 6, 3)):
        output, state = rnn(embed(text[:-1]), state and tuple(part.detach() for part in state))
        loss = nn.functional.cross_entropy(decode(output).flatten(0, 1), text[1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        losses += [loss.detach(), nn.utils.clip_grad_norm_(model.parameters(), 0.25)]
        optimizer.step()
    return losses


def gpt_with_sampling(fw):
    nn, F = fw.nn, fw.nn.functional
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0.1, "gelu", batch_first=True, norm_first=True)
    stack = nn.TransformerEncoder(layer, 2, nn.LayerNorm(8), enable_nested_tensor=False)
    model = nn.ModuleList([nn.Embedding(13, 8), nn.Embedding(9, 8), stack, nn.Linear(8, 13)])

    def logits(tokens):
        length = tokens.size(1)
        mask = nn.Transformer.generate_square_subsequent_mask(length)
        return model[3](stack(model[0](tokens) + model[1](fw.arange(length)), mask, is_causal=True))

    text = fw.randint(13, (4, 9))
    optimizer = fw.optim.AdamW(model.parameters(), 3e-3, betas=(0.9, 0.95))
    losses = train(optimizer, lambda: F.cross_entropy(logits(text[:, :-1]).mT, text[:, 1:]))
    model.eval()
    sample = text[:, :1]
    for _ in range(6):
        scores = logits(sample)[:, -1].detach()
        scores[scores < scores.topk(5).values[:, -1:]] = -float("inf")
        sample = fw.cat([sample, fw.multinomial(scores.softmax(-1), 1)], 1)
    return [*losses, sample]


def physics_informed(fw):
    nn = fw.nn
    model = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1)).double()
    x = fw.linspace(0, 3, 16, dtype=fw.float64)[:, None].requires_grad_()

    def loss():
        u = model(x)
        (slope,) = fw.autograd.grad(u.sum(), x, create_graph=True)
        (bend,) = fw.autograd.grad(slope.sum(), x, create_graph=True)
        return (bend + u).square().mean() + u[0, 0] ** 2 + (slope[0, 0] - 1) ** 2

    return train(
        fw.optim.LBFGS(model.parameters(), max_iter=2, max_eval=8, line_search_fn="strong_wolfe"),
        loss,
    )


def policy_gradient(fw):
    policy = fw.nn.Sequential(
        fw.nn.Linear(3, 8), fw.nn.Tanh(), fw.nn.Linear(8, 3), fw.nn.Softmax(-1)
    )

    def loss():
        states = fw.randn(16, 3)
        choices = fw.distributions.Categorical(policy(states))
        actions = choices.sample()
        rewards = (actions == states.argmax(1)).float()
        return -(
            choices.log_prob(actions) * (rewards - rewards.mean()) + 0.01 * choices.entropy()
        ).mean()

    return train(fw.optim.RAdam(policy.parameters(), 0.05), loss)


every_model = pytest.mark.parametrize(
    "model",
    [
        resnet, depthwise, unet, gan_with_gradient_penalty, vae, lstm_language_model,
        gpt_with_sampling, physics_informed, policy_gradient,
    ],
)  # fmt: skip


@every_model
@pytest.mark.filterwarnings("ignore:.*weight_norm:FutureWarning", "ignore:Converting a tensor")
def test_the_losses_are_pytorchs(torch, model, kernel_set):
    assert_agree(torch, model, 5e-4)


@pytest.mark.parametrize("model", [resnet, depthwise, unet, vae, physics_informed])
def test_the_loss_falls(model):
    losses = model(minifw)
    assert losses[-1] < 0.95 * losses[0]
