"""One model of each kind, shrunk: made from a seed, run both ways, and made to generate."""

import torch
import transformers as hf
from reporting import report

SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
ENCODER = SIZES | {"num_attention_heads": 2}
DECODER = ENCODER | {"num_key_value_heads": 1, "vocab_size": 50, "initializer_range": 0.2}
VISION = ENCODER | {"image_size": 16, "patch_size": 4}

torch.manual_seed(0)
tokens, images = torch.randint(5, 49, (2, 7)), torch.randn(2, 3, 16, 16)
text = {"input_ids": tokens, "attention_mask": torch.arange(7) >= torch.tensor([[0], [2]])}
with_images = torch.cat([tokens, torch.full((2, 16), 49), tokens], 1)
MODELS = [
    (hf.BertForMaskedLM, ENCODER | {"vocab_size": 50}, text),
    (hf.MixtralForCausalLM, DECODER | {"num_local_experts": 4}, text),
    (hf.Gemma2ForCausalLM, DECODER | {"head_dim": 8, "sliding_window": 3}, text),
    (hf.MambaForCausalLM, SIZES | {"vocab_size": 50, "state_size": 4}, text),
    (hf.ViTForImageClassification, VISION, {"pixel_values": images}),
    (
        hf.Wav2Vec2ForCTC,
        ENCODER | {"conv_dim": [8] * 7, "num_conv_pos_embeddings": 8},
        {"input_values": torch.randn(2, 2000)},
    ),
    (
        hf.LlavaForConditionalGeneration,
        {
            "text_config": DECODER,
            "vision_config": VISION | {"model_type": "clip_vision_model"},
            "image_token_index": 49,
        },
        {"input_ids": with_images, "pixel_values": images},
    ),
]


def results(kind, sizes, inputs):
    model = kind(kind.config_class(**sizes)).eval()
    found = {"logits": model(**inputs).logits}
    found["logits"].sin().sum().backward()
    found["gradients"] = torch.stack(
        [weight.grad.norm() for weight in model.parameters() if weight.grad is not None]
    )
    if model.can_generate():
        found["beams"] = model.generate(**inputs, max_new_tokens=3, num_beams=2)
    model.save_pretrained(kind.__name__)
    halved = kind.from_pretrained(kind.__name__, dtype=torch.bfloat16)
    return found | {"halved": next(halved.parameters())}


report(**{kind.__name__: results(kind, *rest) for kind, *rest in MODELS})
