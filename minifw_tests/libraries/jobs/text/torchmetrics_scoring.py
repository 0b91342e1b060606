"""Metrics of several families, each over two batches."""

import torch
from reporting import report
from torchmetrics import MetricCollection, classification, clustering, image, regression, retrieval

torch.manual_seed(0)


def scored(metrics, *batches):
    collection = MetricCollection(metrics)
    for half in zip(*(batch.chunk(2) for batch in batches), strict=True):
        collection(*half)
    return collection.compute()


labels, values, pictures = torch.randint(3, (40,)), torch.rand(2, 40), torch.rand(2, 2, 3, 16, 16)
names = "AUROC", "CalibrationError", "ConfusionMatrix", "F1Score"
by_class = [getattr(classification, f"Multiclass{name}")(3) for name in names]
report(
    classes=scored(by_class, torch.randn(40, 3), labels),
    values=scored([regression.SpearmanCorrCoef(), regression.R2Score()], *values),
    pictures=scored([image.StructuralSimilarityIndexMeasure()], *pictures),
    clusters=scored([clustering.AdjustedRandScore()], labels, labels.roll(1)),
    ranking=scored([retrieval.RetrievalMAP()], values[0], values[1] > 0.5, labels),
)
