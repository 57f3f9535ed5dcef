"""Optimisers, schedules and whole nets follow PyTorch from the same weights."""

import unittest

import numpy as np

from comparison import TOLERANCES, as_test_case, assert_close, computed, copy_weights, normal, tenon, torch

nn, F, optim, schedulers = torch.nn, torch.nn.functional, torch.optim, torch.optim.lr_scheduler
CASES = {}
STEPS = 10
# Ten steps compound their rounding errors, and the adaptive rules divide by small numbers.
DRIFT = 30


class Named(nn.Module):
    """A net with a netdef's layer names; `forward(self, x)` is given."""

    def __init__(self, forward, **modules):
        super().__init__()
        self.compute = forward
        for name, module in modules.items():
            self.add_module(name, module)

    def forward(self, x):
        return self.compute(self, x)


def small_net():
    module = Named(lambda m, x: m.fc2(m.fc1(x).tanh()), fc1=nn.Linear(5, 7), fc2=nn.Linear(7, 3))
    return "7n-tanh-3n", module, (6, 5)


def lenet():
    def forward(m, x):
        x = F.max_pool2d(m.conv2(F.max_pool2d(m.conv1(x).relu(), 2)).relu(), 3)
        return m.fc2(m.fc1(x.flatten(1)).tanh())

    convs = {"conv1": nn.Conv2d(1, 8, 5, padding=2), "conv2": nn.Conv2d(8, 16, 5, padding=2)}
    return "lenet", Named(forward, **convs, fc1=nn.Linear(256, 150), fc2=nn.Linear(150, 10)), (5, 1, 28, 28)


def residual_net():
    def forward(m, x):
        x = F.avg_pool2d(m.bn1(m.conv1(x)).relu(), 2)
        x = (x + m.conv2(x)).relu()
        x = F.elu(m.shortcut1(x) + m.bn2(m.conv3(x)))
        return m.fc1(F.max_pool2d(x, 3, 2, 1).mean((2, 3)))

    module = Named(
        forward,
        conv1=nn.Conv2d(2, 4, 3, padding=1, bias=False),
        bn1=nn.BatchNorm2d(4),
        conv2=nn.Conv2d(4, 4, 3, padding=1),
        conv3=nn.Conv2d(4, 6, 3, 2, 1, bias=False),
        bn2=nn.BatchNorm2d(6),
        shortcut1=nn.Conv2d(4, 6, 1, 2, bias=False),
        fc1=nn.Linear(6, 3),
    )
    return "4c3z{nobias}-bn-relu-ap2-res(4c3z)-relu-res(6c3zs2{nobias}-bn)-elu-mp3zs2-gap-3n", module, (4, 2, 14, 11)


def training(name, rule, theirs, settings=None, *, net=small_net, prepare=None, clip=None, schedule=None):
    """`theirs` makes PyTorch's optimiser from the module. `schedule` is our arguments, and a maker of their scheduler."""
    settings = settings or {}
    runs = settings.get("accumulate", 1)

    def case(dtype):
        netdef, module, shape = net()
        params, x, labels = tenon.Params(seed=3), tenon.zeros(shape, dtype), tenon.zeros(shape[0], "i32")
        loss = tenon.losses.cross_entropy(tenon.layers.net(params, netdef, x), labels)
        copy_weights(params, module)
        if prepare:
            prepare(params)
        their_optimizer = theirs(module)
        optimizer = tenon.Optimizer(params, rule, their_optimizer.defaults["lr"], **settings)
        if schedule:
            optimizer.set_schedule(*schedule[0])
        scheduler = schedule and schedule[1](their_optimizer)
        step = tenon.Step()
        last_loss = step.output(loss)
        optimizer.minimize(step, loss)

        for run in range(STEPS * runs):
            batch, answers = normal(*shape, seed=run), (np.arange(shape[0]) + run) % 3
            x.write(batch)
            labels.write(answers)
            step.run()
            their_loss = F.cross_entropy(module(torch.tensor(batch)), torch.tensor(answers))
            assert_close(last_loss, their_loss, DRIFT * TOLERANCES[dtype], f"loss {run}")
            (their_loss / runs).backward()
            if (run + 1) % runs == 0:
                if clip:
                    clip(list(module.parameters()))
                their_optimizer.step()
                module.zero_grad()
                if scheduler and run + 1 < STEPS * runs:
                    scheduler.step()

        for key, array in params.items():
            assert_close(array, module.state_dict()[key], DRIFT * TOLERANCES[dtype], key)
        params.begin(training=False)
        evaluated = tenon.layers.net(params, netdef, x)
        assert_close(evaluated, module.eval()(torch.tensor(batch)), DRIFT * TOLERANCES[dtype], "evaluation")

    CASES[name] = case


def using(kind, rate=0.05, **chosen):
    return lambda module: kind(module.parameters(), rate, **chosen)


training("sgd", "sgd", using(optim.SGD))
training("momentum", "sgd", using(optim.SGD, momentum=0.9, weight_decay=0.1), {"momentum": 0.9, "weight_decay": 0.1})
training("nesterov", "nesterov", using(optim.SGD, momentum=0.9, nesterov=True))
training("adagrad", "adagrad", using(optim.Adagrad))
training("adagrad_started", "adagrad", using(optim.Adagrad, initial_accumulator_value=0.1), {"initial_squares": 0.1})
training("rmsprop", "rmsprop", using(optim.RMSprop, 0.01))
training(
    "rmsprop_momentum",
    "rmsprop",
    using(optim.RMSprop, 0.01, momentum=0.5, alpha=0.9),
    {"momentum": 0.5, "square_decay": 0.9},
)
training("adadelta", "adadelta", using(optim.Adadelta, 1.0))
training("adam", "adam", using(optim.Adam, weight_decay=0.1), {"weight_decay": 0.1})
training(
    "adam_betas",
    "adam",
    using(optim.Adam, betas=(0.0, 0.9), eps=1e-3),
    {"momentum": 0, "square_decay": 0.9, "epsilon": 1e-3},
)
training("adamw", "adamw", using(optim.AdamW))
# At a constant rate, where the rate enters makes no difference.
training("rate_in_momentum", "nesterov", using(optim.SGD, momentum=0.9, nesterov=True), {"rate_in_momentum": 1})

training("clip_norm", "sgd", using(optim.SGD), {"clip_norm": 0.4}, clip=lambda all: nn.utils.clip_grad_norm_(all, 0.4))
training(
    "clip_value", "sgd", using(optim.SGD), {"clip_value": 0.05}, clip=lambda all: nn.utils.clip_grad_value_(all, 0.05)
)
training(
    "accumulate",
    "adamw",
    using(optim.AdamW),
    {"accumulate": 3, "clip_norm": 0.2},
    clip=lambda all: nn.utils.clip_grad_norm_(all, 0.2),
    schedule=(("cosine", STEPS), lambda o: schedulers.CosineAnnealingLR(o, STEPS)),
)
training("frozen", "adamw", lambda m: optim.AdamW(m.fc2.parameters(), 0.05), prepare=lambda p: p.freeze("fc1"))


def biases_apart(module):
    biases = {"params": [module.fc1.bias, module.fc2.bias], "lr": 0.1, "weight_decay": 0}
    return optim.SGD([{"params": [module.fc1.weight, module.fc2.weight]}, biases], 0.05, weight_decay=0.2)


training("multipliers", "sgd", biases_apart, {"weight_decay": 0.2}, prepare=lambda p: p.set_multipliers("*.bias", 2, 0))

SCHEDULES = {
    "step": (("step", 3, 0.5), lambda o: schedulers.StepLR(o, 3, 0.5)),
    "exponential": (("exponential", 1, 0.8), lambda o: schedulers.ExponentialLR(o, 0.8)),
    "cosine": (("cosine", STEPS, 0.1), lambda o: schedulers.CosineAnnealingLR(o, STEPS, 0.05)),
    "one_cycle": (("one-cycle", STEPS), lambda o: schedulers.OneCycleLR(o, 0.5, STEPS, cycle_momentum=False)),
}
for name, pair in SCHEDULES.items():
    training("schedule_" + name, "sgd", using(optim.SGD, 0.5), schedule=pair)
WARMUP = (("constant", 0), lambda o: schedulers.LambdaLR(o, lambda t: min(1, (t + 1) / 4)))
training("warmup", "sgd", using(optim.SGD, 0.5), {"warmup": 4}, schedule=WARMUP)

training("lenet", "sgd", using(optim.SGD, momentum=0.9), {"momentum": 0.9}, net=lenet)
training("residual_netdef", "sgd", using(optim.SGD, momentum=0.9), {"momentum": 0.9}, net=residual_net)


def builtin(name, size):
    """Names, shapes and logits are torchvision's. Running statistics are the batch's, so that no layer fades."""

    def case(dtype):
        try:
            from torchvision import models
        except ImportError:
            raise unittest.SkipTest("torchvision is not installed") from None
        params, images = tenon.Params(), torch.tensor(normal(2, 3, size, size)).float()
        params.begin(training=False)
        logits = tenon.layers.net(params, name, tenon.array(images[:1].numpy(), dtype), 10)
        with torch.device("meta"):
            module = getattr(models, name)(num_classes=10)
        assert list(params) == [key for key in module.state_dict() if not key.endswith("num_batches_tracked")]
        module.load_state_dict({key: torch.from_numpy(array.numpy()) for key, array in params.items()}, assign=True)
        norms = {key: part for key, part in module.named_modules() if isinstance(part, nn.BatchNorm2d)}
        for norm in norms.values():
            norm.momentum = 1
        with torch.no_grad():
            module(images)
            for key, norm in norms.items():
                params[key + ".running_mean"].write(norm.running_mean.numpy())
                params[key + ".running_var"].write(norm.running_var.add_(0.1).numpy())
            # Both sides are in f32 here, through up to 53 layers.
            assert_close(*computed([logits]), module.eval()(images[:1]), 1e-3, name)

    CASES[name] = case


BUILTIN_SIZES = {"alexnet": 63, "vgg16": 32, "resnet18": 33, "resnet50": 33, "mobilenet_v2": 33, "efficientnet_b0": 33}
for name, size in BUILTIN_SIZES.items():
    builtin(name, size)

AgainstPyTorch = as_test_case(CASES, ["accumulate", "lenet"], only_f32=BUILTIN_SIZES)
