"""What is allowed but seldom meant gets a warning, at the program's own line."""

import pytest

import minifw as fw
from minifw import nn
from minifw.nn import functional as F


def schedule():
    return fw.optim.lr_scheduler.StepLR(fw.optim.SGD([fw.ones(1)]), 1)


SLIPS = {
    "not a leaf": lambda: (fw.ones(1, requires_grad=True) * 2).grad,
    "before optimizer.step": lambda: schedule().step(),
    "use get_last_lr": lambda: schedule().get_lr(),
    "listed twice": lambda: fw.optim.Adam([fw.ones(1)] * 2),
    "no history": lambda: fw.tensor(fw.ones(1)),
    "no dim is given": lambda: nn.Softmax()(fw.ones(2)),
    "batchmean": lambda: F.kl_div(fw.ones(2, 2), fw.ones(2, 2)),
    "degrees of freedom": lambda: fw.ones(1).std(),
    "one layer gets none": lambda: nn.LSTM(1, 1, dropout=0.5),
    "got 3 axes": lambda: F.dropout2d(fw.ones(2, 2, 2)),
    "is a mask": lambda: fw.ones(2)[fw.ones(2, dtype=fw.uint8)],
    "first axis of size 3": lambda: fw.cross(fw.ones(3, 3), fw.ones(3, 3)),
    "got 2 channels": lambda: nn.InstanceNorm1d(3)(fw.randn(1, 2, 4)),
    "used up": lambda: nn.utils.clip_grad_norm_(iter([]), 1),
    "is resized": lambda: fw.add(fw.ones(2), 1, out=fw.ones(3)),
}


@pytest.mark.parametrize("words", SLIPS)
def test_a_slip_is_pointed_out(words):
    with pytest.warns(UserWarning, match=words) as seen:
        SLIPS[words]()
    assert [warning.filename for warning in seen] == [__file__]
