"""A loop that is saved and resumed, and a model that is made empty and then run from disk."""

import accelerate
import torch
from reporting import report
from torch import nn


def network():
    return nn.Sequential(nn.Linear(4, 32), nn.Dropout(0.2), nn.Linear(32, 32), nn.Linear(32, 1))


def epoch():
    losses = []
    for batch in loader:
        with accelerator.accumulate(model):
            losses.append((model(batch) - batch[:, :1]).square().mean())
            accelerator.backward(losses[-1])
            optimizer.step()
            optimizer.zero_grad()
    return losses


accelerate.utils.set_seed(0)
accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=2)
rows, model = torch.randn(16, 4), network()
model, optimizer, loader = accelerator.prepare(
    model, torch.optim.AdamW(model.parameters()), torch.utils.data.DataLoader(rows, 4, True)
)
epoch()
accelerator.save_state("state")
second = epoch()
accelerator.load_state("state")
again = epoch()
accelerator.save_model(model, "shards", max_shard_size="4KB")

with accelerate.init_empty_weights():
    empty = network()
offloaded = accelerate.load_checkpoint_and_dispatch(
    empty, "shards", "auto", max_memory={"cpu": 5000}, offload_folder="disk"
)
report(second=second, again=again, places=offloaded.hf_device_map, output=offloaded.eval()(rows))
