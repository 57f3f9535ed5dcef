"""Programs as people write them, which take only the device's name. Each gives tensors that the CPU's must match.

usage: programs.py [NAME...]    With published weights, on the device that TENON_DEVICE names. The tests run tiny ones.
"""

import os
import sys
import tempfile
import time

import torch
import torch.nn.functional as F
from torch import nn

import tenon.torch  # noqa: F401

os.environ.setdefault("USE_HUB_KERNELS", "0")  # or transformers wants to download its own


def train(model, batches, loss_of, optimizer):
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        loss = loss_of(model, batch)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return [torch.stack(losses)]


def resnet(device, is_tiny):
    import timm

    options = {"channels": (8, 8, 16, 16), "layers": (1, 1, 1, 1)} if is_tiny else {"pretrained": True}
    model = timm.create_model("resnet18.a1_in1k", num_classes=10, **options).to(device)
    batches = [(torch.randn(4, 3, 64, 64), torch.randint(10, (4,))) for _ in range(4)]
    optimizer = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9, weight_decay=1e-4)
    losses = train(
        model, batches, lambda net, batch: F.cross_entropy(net(batch[0].to(device)), batch[1].to(device)), optimizer
    )
    with torch.inference_mode():
        return [*losses, model.eval()(batches[0][0].to(device)), model.bn1.running_var]


def trainer(device, is_tiny):
    """Its batches are as long as their longest sentence."""
    import transformers as t

    quiet = {"dropout": 0.0, "attention_dropout": 0.0, "seq_classif_dropout": 0.0}
    if is_tiny:
        config = t.DistilBertConfig(vocab_size=200, dim=32, hidden_dim=64, n_heads=2, n_layers=1, **quiet)
        model = t.DistilBertForSequenceClassification(config)
    else:
        model = t.AutoModelForSequenceClassification.from_pretrained("distilbert/distilbert-base-uncased", **quiet)
    rows = [{"input_ids": torch.randint(1, 200, (17 + i * 7 % 15,)), "labels": i % 2} for i in range(24)]

    def collate(batch):
        ids = nn.utils.rnn.pad_sequence([row["input_ids"] for row in batch], batch_first=True)
        return {
            "input_ids": ids,
            "attention_mask": (ids > 0).long(),
            "labels": torch.tensor([row["labels"] for row in batch]),
        }

    with tempfile.TemporaryDirectory() as folder:
        arguments = t.TrainingArguments(
            folder,
            per_device_train_batch_size=3,
            num_train_epochs=1,
            logging_steps=1,
            use_cpu=device == "cpu",
            report_to=[],
            disable_tqdm=True,
            learning_rate=2e-5,
        )
        run = t.Trainer(model, arguments, train_dataset=rows, data_collator=collate)
        run.train()
    assert model.device.type == device
    return [torch.tensor([entry["loss"] for entry in run.state.log_history if "loss" in entry], device=device)]


def language_model(name, is_tiny):
    import transformers as t

    if not is_tiny:
        return t.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    if "gpt2" in name:
        return t.GPT2LMHeadModel(
            t.GPT2Config(
                vocab_size=3000, n_embd=32, n_head=2, n_layer=1, initializer_range=0.3, bos_token_id=0, eos_token_id=0
            )
        ).eval()
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}
    return t.LlamaForCausalLM(
        t.LlamaConfig(vocab_size=3000, num_hidden_layers=1, initializer_range=0.3, **sizes)
    ).eval()


def lora(device, is_tiny):
    import peft

    model = language_model("distilbert/distilgpt2", is_tiny)
    model = (
        peft.get_peft_model(model, peft.LoraConfig(r=4, target_modules=["c_attn"], fan_in_fan_out=True))
        .to(device)
        .eval()
    )
    batches = [torch.randint(3000, (2, 20)).to(device)] * 4
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], 1e-3)
    return train(model, batches, lambda net, ids: net(ids, labels=ids).loss, optimizer)


def generated(name, device, is_tiny):
    model, prompt = language_model(name, is_tiny).to(device), torch.tensor([[464, 2068, 758, 318, 257]], device=device)
    return [
        model.generate(
            prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=24, do_sample=False, pad_token_id=0
        )
    ]


def gpt2(device, is_tiny):
    return generated("distilbert/distilgpt2", device, is_tiny)


def llama(device, is_tiny):
    return generated("HuggingFaceTB/SmolLM2-135M-Instruct", device, is_tiny)


def whisper(device, is_tiny):
    import transformers as t

    if is_tiny:
        sizes = {
            f"{side}_{name}": size
            for side in ("encoder", "decoder")
            for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 32))
        }
        model = t.WhisperForConditionalGeneration(
            t.WhisperConfig(d_model=16, max_source_positions=20, init_std=0.3, **sizes)
        )
        features = torch.randn(1, 80, 40)
    else:
        model = t.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
        sound = torch.sin(torch.arange(48000) ** 1.3 / 900).numpy()
        features = t.WhisperFeatureExtractor()(sound, sampling_rate=16000, return_tensors="pt").input_features
    return [model.eval().to(device).generate(features.to(device), max_new_tokens=8)]


def diffusion(device, _is_tiny):
    import diffusers

    model = diffusers.UNet2DModel(
        8,
        3,
        3,
        layers_per_block=1,
        block_out_channels=(16, 32),
        norm_num_groups=4,
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
    ).to(device)
    schedule = diffusers.DDPMScheduler()
    batches = [
        [each.to(device) for each in (torch.randn(2, 3, 8, 8), torch.randn(2, 3, 8, 8), torch.randint(1000, (2,)))]
        for _ in range(3)
    ]

    def loss_of(net, batch):
        return F.mse_loss(net(schedule.add_noise(*batch), batch[2]).sample, batch[1])

    return train(model, batches, loss_of, torch.optim.SGD(model.parameters(), 0.01))


def gan(device, _is_tiny):
    """With a gradient penalty, and so second derivatives."""
    maker = nn.Sequential(
        nn.ConvTranspose2d(6, 8, 4), nn.BatchNorm2d(8), nn.ReLU(True), nn.ConvTranspose2d(8, 1, 4, 2, 1), nn.Tanh()
    ).to(device)
    critic = nn.Sequential(
        nn.Conv2d(1, 8, 4, 2, 1), nn.InstanceNorm2d(8, affine=True), nn.LeakyReLU(0.2), nn.Flatten(), nn.Linear(128, 1)
    ).to(device)
    optimizers, losses = [torch.optim.RMSprop(net.parameters(), 1e-4) for net in (critic, maker)], []
    for _ in range(4):
        real, noise, share = (
            each.to(device) for each in (torch.randn(4, 1, 8, 8), torch.randn(4, 6, 1, 1), torch.rand(4, 1, 1, 1))
        )
        fake = maker(noise)
        mixed = torch.lerp(real, fake.detach(), share).requires_grad_()
        (slope,) = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
        penalty = ((slope.flatten(1).norm(dim=1) - 1) ** 2).mean()
        for side, optimizer in enumerate(optimizers):
            optimizer.zero_grad()
            losses.append(
                -critic(fake).mean() if side else (critic(fake.detach()) - critic(real)).mean() + 10 * penalty
            )
            losses[-1].backward()
            optimizer.step()
    return [torch.stack(losses)]


def dqn(device, _is_tiny):
    policy, target = (nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2)).to(device) for _ in range(2))
    optimizer, memory, losses = torch.optim.AdamW(policy.parameters(), 1e-3, amsgrad=True), [], []
    for step in range(12):
        state = torch.randn(1, 4).to(device)
        with torch.no_grad():
            action = policy(state).max(1).indices.view(1, 1)
        memory.append((state, action, state + action.item() if step % 3 else None, torch.tensor([1.0], device=device)))
        if len(memory) < 6:
            continue
        states, actions, nexts, rewards = zip(*memory[-6:], strict=True)
        goes_on = torch.tensor([each is not None for each in nexts], device=device)
        values = torch.zeros(6, device=device)
        with torch.no_grad():
            values[goes_on] = target(torch.cat([each for each in nexts if each is not None])).max(1).values
        loss = F.smooth_l1_loss(
            policy(torch.cat(states)).gather(1, torch.cat(actions)), (values * 0.99 + torch.cat(rewards))[:, None]
        )
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_value_(policy.parameters(), 100)
        optimizer.step()
        own = target.state_dict()
        target.load_state_dict({name: 0.1 * value + 0.9 * own[name] for name, value in policy.state_dict().items()})
        losses.append(loss.detach())
    return [torch.stack(losses), target[0].weight]


PROGRAMS = {each.__name__: each for each in (resnet, trainer, lora, gpt2, llama, whisper, diffusion, gan, dqn)}


def compare(name, is_tiny):
    """Gives the seconds on each device."""
    results, seconds = [], []
    for device in ("cpu", "ocl"):
        torch.manual_seed(0)
        start = time.perf_counter()
        with torch.ocl.strict():
            made = PROGRAMS[name](device, is_tiny)
        assert all(each.device.type == device for each in made)
        results.append([each.detach().cpu() for each in made])
        seconds.append(time.perf_counter() - start)
    # Several steps of training add up the roundings of f32.
    torch.testing.assert_close(results[1], results[0], rtol=2e-3, atol=2e-3)
    return seconds


if __name__ == "__main__":
    for own in sys.argv[1:] or PROGRAMS:
        print(own, "matches, in {1:.1f} s against the CPU's {0:.1f}".format(*compare(own, False)), flush=True)
    print(torch.ocl.report())
