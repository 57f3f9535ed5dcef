"""tenon train takes the steps that PyTorch takes, from the same weights."""

import numpy as np
import pytest
from safetensors.numpy import save_file

from train_support import DEVICE, lines, metadata, stripes, weights

torch = pytest.importorskip("torch")
nn = torch.nn

BATCH, COUNT, EPOCHS = 16, 73, 2  # ten steps, two of them on a short batch


class Net(nn.Module):
    def __init__(self, normalized):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 4, 3, padding=1, bias=not normalized)
        self.bn1 = nn.BatchNorm2d(4) if normalized else nn.Identity()
        self.fc1, self.fc2 = nn.Linear(64, 10), nn.Linear(10, 3)
        self.netdef = f"4c3z{'{nobias}-bn' if normalized else ''}-relu-mp2-10n-tanh-3n"

    def forward(self, x):
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 2)
        return self.fc2(self.fc1(x.flatten(1)).tanh())


def defaults(parameters):
    optimizer = torch.optim.AdamW(parameters, 0.005)
    return optimizer, torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, total_steps=10, cycle_momentum=False)


def stepped_sgd(parameters):
    optimizer = torch.optim.SGD(parameters, 0.1, momentum=0.8, weight_decay=0.01)
    return optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 5, 0.5)


SGD_FLAGS = "--optimizer sgd --lr 0.1 --momentum 0.8 --weight-decay 0.01 --schedule step --schedule-epochs 1"
CLIPPED_FLAGS = f"{SGD_FLAGS} --schedule-factor 0.5 --clip-norm 0.5 --smoothing 0.1"


def train_with_torch(net, x, y, make_optimizer, regularized):
    optimizer, schedule = make_optimizer(net.parameters())
    losses = []
    for _ in range(EPOCHS):
        total = 0
        for inputs, labels in zip(x.split(BATCH), y.split(BATCH), strict=True):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(net(inputs), labels, label_smoothing=0.1 * regularized)
            loss.backward()
            if regularized:
                nn.utils.clip_grad_norm_(net.parameters(), 0.5)
            optimizer.step()
            schedule.step()
            total += loss.item() * len(labels)
        losses.append(total / COUNT)
    return losses


@pytest.mark.parametrize(
    ("device", "normalized", "make_optimizer", "flags"),
    [("host", False, defaults, ""), (DEVICE, False, defaults, ""), ("host", True, stepped_sgd, CLIPPED_FLAGS)],
)
def test_ten_steps(tmp_path, out, device, normalized, make_optimizer, flags):
    torch.manual_seed(0)
    net, (x, y) = Net(normalized), stripes(COUNT)
    save_file({name: value.numpy() for name, value in net.state_dict().items()}, tmp_path / "start.safetensors")
    np.savez(tmp_path / "data.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    *epochs, end = lines(
        *("train", "--net", net.netdef, "--data", tmp_path / "data.npz", "--weights", tmp_path / "start.safetensors"),
        *("--batch", BATCH, "--epochs", EPOCHS, "--no-shuffle", "--precision", "fp32", "--out", out, *flags.split()),
        device=device,
    )
    preprocessing = metadata(out, "preprocessing")
    assert (preprocessing["mean"], preprocessing["deviation"]) == (pytest.approx([x.mean()]), pytest.approx([x.std()]))

    inputs, labels = torch.tensor((x - x.mean()) / x.std()).float(), torch.tensor(y)
    losses = train_with_torch(net, inputs, labels, make_optimizer, regularized=bool(flags))
    assert [epoch["train_loss"] for epoch in epochs] == pytest.approx(losses, rel=1e-5)
    assert end["loss"] == pytest.approx(nn.functional.cross_entropy(net.eval()(inputs), labels).item(), rel=1e-5)
    for name, value in weights(out).items():
        # Adam divides by the root of a small number, which magnifies fp32 rounding.
        np.testing.assert_allclose(value, net.state_dict()[name], atol=2e-5, err_msg=name)
