"""A tiny Llama: made from a seed, trained for a step, saved, loaded, and sampled from."""

import contextlib

import torch
from reporting import report
from transformers import AutoModelForCausalLM, LlamaConfig
from transformers.utils import is_torchvision_available

with contextlib.suppress(ImportError):  # the stand-in must not make transformers look for more
    import torchvision  # noqa: F401

torch.manual_seed(0)
sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "vocab_size": 100}
config = LlamaConfig(**sizes, num_attention_heads=4, num_key_value_heads=2, initializer_range=0.2)
model = AutoModelForCausalLM.from_config(config)
tokens = torch.randint(3, 100, (2, 7))
loss = model(tokens, labels=tokens).loss
loss.backward()
torch.optim.SGD(model.parameters(), 0.1).step()
model.save_pretrained("tiny")

model = AutoModelForCausalLM.from_pretrained("tiny")
prompt = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens), "max_new_tokens": 8}
report(
    loss=loss,
    greedy=model.generate(**prompt),
    sampled=model.generate(**prompt, do_sample=True, top_k=10),
    dtype=str(model.dtype),
    misled=is_torchvision_available(),
)
