"""`Trainer`: with dropout, accumulation and checkpointing; resumed; and on a stream."""

import torch
from reporting import report
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

torch.manual_seed(0)
ROWS = [{"input_ids": row, "labels": row} for row in torch.randint(50, (16, 8))]


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(ROWS)


def train(rows, resume=None, **options):
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(vocab_size=50, n_embd=16, n_layer=2, n_head=2))
    for block in model.transformer.h:  # a key's bias has only rounding for a gradient,
        block.attn.c_attn.bias.requires_grad = "optim" not in options  # which Adafactor magnifies
    options |= {"max_steps": 4, "save_steps": 2, "logging_steps": 1, "learning_rate": 0.01}
    arguments = TrainingArguments("run", per_device_train_batch_size=2, use_cpu=True, **options)
    trainer = Trainer(model, arguments, train_dataset=rows)
    trainer.train(resume)
    steps = [[log["loss"], log["grad_norm"]] for log in trainer.state.log_history[:-1]]
    return steps, trainer.evaluate(ROWS)["eval_loss"]


THRIFTY = {"gradient_accumulation_steps": 2, "gradient_checkpointing": True}
report(
    whole=train(ROWS, **THRIFTY, report_to="tensorboard"),
    resumed=train(ROWS, "run/checkpoint-2", **THRIFTY),
    streamed=train(Stream(), optim="adafactor", dataloader_num_workers=1),
)
