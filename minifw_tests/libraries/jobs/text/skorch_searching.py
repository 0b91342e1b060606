"""A skorch classifier with callbacks, in a grid search, and then pickled."""

import pickle

import torch
from reporting import report
from sklearn.model_selection import GridSearchCV
from skorch import NeuralNetClassifier, callbacks
from torch import nn

torch.manual_seed(0)
x = torch.randn(40, 4).numpy()
net = NeuralNetClassifier(
    nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 2), nn.Softmax(-1)),
    max_epochs=3,
    iterator_train__shuffle=True,
    callbacks=[callbacks.LRScheduler("StepLR", step_size=1), callbacks.Checkpoint(load_best=True)],
)
search = GridSearchCV(net, {"lr": [0.1, 1.0]}, cv=2, error_score="raise")
search.fit(x, (x[:, 0] > 0).astype("int64"))
best = pickle.loads(pickle.dumps(search.best_estimator_))
report(scores=search.cv_results_["mean_test_score"], chances=best.predict_proba(x[:4]))
