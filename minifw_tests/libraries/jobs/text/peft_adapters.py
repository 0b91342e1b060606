"""Adapters of several kinds: trained, saved, loaded onto a fresh model, and merged."""

import peft
import torch
from reporting import report
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "vocab_size": 50}
base = LlamaForCausalLM(LlamaConfig(**sizes, num_attention_heads=4, initializer_range=0.2))
base.save_pretrained("base")
tokens = torch.randint(3, 50, (4, 8))
CONFIGS = {
    "lora": peft.LoraConfig(lora_dropout=0.1),
    "dora": peft.LoraConfig(use_dora=True),
    "ia3": peft.IA3Config(),
    "boft": peft.BOFTConfig(target_modules=["q_proj"]),
    "prefix": peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3),
}


def adapt(name, config):
    model = peft.get_peft_model(LlamaForCausalLM.from_pretrained("base"), config).train()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        loss = model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
    model.save_pretrained(name)
    model = peft.PeftModel.from_pretrained(LlamaForCausalLM.from_pretrained("base"), name)
    model = model if config.is_prompt_learning else model.merge_and_unload()
    return loss, model(input_ids=tokens).logits


report(**{name: adapt(name, config) for name, config in CONFIGS.items()})
