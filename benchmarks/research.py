"""The group `research`: training with hand-written layers, other dtypes and scattered reads."""

from inference import llama
from workloads import labels, mlp, normal, seeded, training, workload


@workload("research")
def llama_train(fw, device):
    model = llama(fw, device, 288, 768, 3, 6, 2, 2048)
    x, y = labels(fw, device, 2048, 4, 192, seed=4), labels(fw, device, 2048, 4 * 192)
    optimizer = fw.optim.AdamW(model.parameters(), lr=1e-5)

    def step():
        optimizer.zero_grad()
        loss = fw.nn.functional.cross_entropy(model(x).flatten(0, 1), y)
        loss.backward()
        fw.nn.utils.clip_grad_norm_(step.parameters, 1.0)
        optimizer.step()
        return loss

    step.parameters = list(model.parameters())
    return step


@workload("research")
def manual_attention(fw, device):
    project, x = seeded(fw, device, fw.nn.Linear(128, 384)), normal(fw, device, 8, 256, 128)
    future = fw.ones(256, 256, device=device).tril() == 0

    def loss():
        q, k, v = project(x).view(8, 256, 3, 4, 32).permute(2, 0, 3, 1, 4)
        scores = (q @ k.transpose(-2, -1) / 32**0.5).masked_fill(future, float("-inf"))
        y = scores.softmax(-1) @ v
        return (0.5 * y * (1 + fw.tanh(0.8 * (y + 0.044715 * y.pow(3))))).mean()

    return training(fw.optim.SGD(project.parameters(), lr=1e-2), loss)


@workload("research")
def graph_network(fw, device):
    nodes, edges = 10_000, 100_000
    layers = seeded(fw, device, fw.nn.ModuleList(fw.nn.Linear(64, 64) for _ in range(2)))
    x, (source, target) = normal(fw, device, nodes, 64), labels(fw, device, nodes, 2, edges)

    def loss():
        h = x
        for layer in layers:
            h = fw.zeros_like(h).index_add(0, target, layer(h)[source]).mul(0.1).relu()
        return h.pow(2).mean()

    return training(fw.optim.Adam(layers.parameters(), lr=1e-5), loss)


@workload("research")
def float64_ode(fw, device):
    field = seeded(fw, device, mlp(fw, [8, 128, 128, 8], fw.nn.Tanh)).double()
    start = normal(fw, device, 512, 8).double()

    def loss():
        y = start
        for _ in range(10):
            y = y + 0.1 * field(y + 0.05 * field(y))
        return (y - start.roll(1, 1)).pow(2).mean()

    return training(fw.optim.RMSprop(field.parameters(), lr=1e-6), loss)


@workload("research")
def matmul_large(fw, device):
    a = normal(fw, device, 1536, 1536).requires_grad_()
    b = normal(fw, device, 1536, 1536, seed=3).requires_grad_()
    grad = normal(fw, device, 1536, 1536, seed=5)

    def step():
        a.grad = b.grad = None
        (a @ b).backward(grad)
        return a.grad

    return step
