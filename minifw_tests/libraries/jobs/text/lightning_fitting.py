"""Lightning: a fit with callbacks and a logger, resumed from its checkpoint, and then used."""

import lightning
import torch
from lightning.pytorch import callbacks, loggers
from lightning.pytorch.utilities.model_summary import ModelSummary
from reporting import report
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 3))
        self.example_input_array = torch.ones(2, 4)

    def forward(self, x):
        return self.net(x)

    def training_step(self, batch):
        return nn.functional.cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("loss", self.training_step(batch))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1, momentum=0.9)


lightning.seed_everything(0)
rows = TensorDataset(torch.randn(24, 4), torch.arange(24) % 3)
loaders = DataLoader(rows, 8, shuffle=True), DataLoader(rows, 8)
options = {"accelerator": "cpu", "enable_progress_bar": False, "gradient_clip_val": 1.0}
first = lightning.Trainer(max_epochs=2, logger=loggers.CSVLogger("."), **options)
first.fit(Model(), *loaders)
averaging = callbacks.StochasticWeightAveraging(0.05, swa_epoch_start=3)
second = lightning.Trainer(max_epochs=5, callbacks=[averaging], **options)
second.fit(model := Model(), *loaders, ckpt_path=first.checkpoint_callback.best_model_path)
report(
    validated=second.validate(model, loaders[1], verbose=False),
    predicted=second.predict(model, DataLoader(rows.tensors[0], 12)),
    flops=ModelSummary(model).total_flops,
)
