"""Pretrained models from the hub: transcribing, classifying, and sampling with a static cache."""

import numpy as np
import torch
from reporting import report
from transformers import pipeline

times = np.arange(16000, dtype=np.float32) / 16000
hum = 0.3 * np.sin(900 * times + 20 * np.sin(9 * times))
transcribe = pipeline("automatic-speech-recognition", "openai/whisper-tiny")
classify = pipeline(
    "text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
)
write = pipeline("text-generation", "distilbert/distilgpt2")

torch.manual_seed(0)
report(
    sampled=write("Once upon a time", max_new_tokens=8, top_p=0.9, cache_implementation="static"),
    heard=transcribe(
        hum, return_timestamps="word", generate_kwargs={"max_new_tokens": 5, "num_beams": 1}
    ),
    moods=classify(["A fine film.", "It was far too long and dull."], batch_size=2),
)
