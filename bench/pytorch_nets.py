"""The nets of `tenon bench` as PyTorch modules. The transformers have Tenon's parameter names."""

import re
from collections import OrderedDict

import torch
from peers import TOKEN_NETS, Work
from torch import Tensor, nn

WIDTH, HEADS, BLOCKS = 768, 12, 12
LSTM_WIDTH = 512


def netdef_layer(token: str) -> list[nn.Module]:
    if match := re.fullmatch(r"(\d+)c(\d+)(z?)(?:s(\d+))?", token):
        size = int(match[2])
        return [nn.LazyConv2d(int(match[1]), size, int(match[4] or 1), size // 2 if match[3] else 0)]
    if match := re.fullmatch(r"(\d+)n", token):
        return [nn.Flatten(), nn.LazyLinear(int(match[1]))]
    if match := re.fullmatch(r"mp(\d+)", token):
        return [nn.MaxPool2d(int(match[1]))]
    return [{"relu": nn.ReLU(), "tanh": nn.Tanh(), "bn": nn.LazyBatchNorm2d(), "gap": nn.AdaptiveAvgPool2d(1)}[token]]


class SelfAttention(nn.Module):
    """Calls the fused kernels directly, as nn.MultiheadAttention wants a whole mask to be causal."""

    def __init__(self, causal: bool) -> None:
        super().__init__()
        self.causal = causal
        self.in_proj_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(3 * WIDTH, WIDTH)))
        self.in_proj_bias = nn.Parameter(torch.zeros(3 * WIDTH))
        self.out_proj = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        projected = nn.functional.linear(x, self.in_proj_weight, self.in_proj_bias)
        query, key, value = projected.view(*x.shape[:2], 3, HEADS, -1).permute(2, 0, 3, 1, 4).unbind()
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=self.causal)
        return self.out_proj(mixed.transpose(1, 2).reshape(x.shape))


class EncoderLayer(nn.Module):
    def __init__(self, causal: bool) -> None:
        super().__init__()
        self.ln_1 = nn.LayerNorm(WIDTH)
        self.self_attention = SelfAttention(causal)
        self.ln_2 = nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Identity(), nn.Linear(4 * WIDTH, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        attended = x + self.self_attention(self.ln_1(x))
        return attended + self.mlp(self.ln_2(attended))


class Encoder(nn.Module):
    def __init__(self, length: int, causal: bool) -> None:
        super().__init__()
        self.pos_embedding = nn.Parameter(torch.empty(1, length, WIDTH).normal_(std=0.02))
        self.layers = nn.Sequential(OrderedDict((f"encoder_layer_{i}", EncoderLayer(causal)) for i in range(BLOCKS)))
        self.ln = nn.LayerNorm(WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        return self.ln(self.layers(x + self.pos_embedding))


def word_table(words: int) -> nn.Module:
    return nn.Embedding.from_pretrained(torch.empty(words, WIDTH).normal_(std=0.02), freeze=False)


class Bert(nn.Module):
    """Gives [batch, 2]."""

    def __init__(self, words: int, length: int) -> None:
        super().__init__()
        self.embedding = word_table(words)
        self.encoder = Encoder(length, causal=False)
        self.heads = nn.Sequential(OrderedDict(head=nn.Linear(WIDTH, 2)))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.heads(self.encoder(self.embedding(tokens))[:, 0])


class Gpt2(nn.Module):
    """Gives [batch, length, words]."""

    def __init__(self, words: int, length: int) -> None:
        super().__init__()
        self.embedding = word_table(words)
        self.encoder = Encoder(length, causal=True)

    def forward(self, tokens: Tensor) -> Tensor:
        return nn.functional.linear(self.encoder(self.embedding(tokens)), self.embedding.weight)


class Lstm(nn.Module):
    """Gives [length, batch, words], which spares cuDNN a copy. One module holds both layers, so that it overlaps them."""

    def __init__(self, words: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, LSTM_WIDTH)
        self.lstm = nn.LSTM(LSTM_WIDTH, LSTM_WIDTH, num_layers=2)
        self.head = nn.Linear(LSTM_WIDTH, words)

    def forward(self, tokens: Tensor) -> Tensor:
        outputs, _ = self.lstm(self.embedding(tokens.t()))
        return self.head(outputs)


def token_net(name: str, words: int, length: int) -> nn.Module:
    return Lstm(words) if name == "lstm" else Bert(words, length) if name == "bert" else Gpt2(words, length)


def torchvision_net(name: str, size: int, classes: int = 1000) -> nn.Module:
    import torchvision

    options: dict[str, float] = {"image_size": size} if name == "vit_b_16" else {}
    if name in ("efficientnet_b0", "convnext_tiny"):
        options["stochastic_depth_prob"] = 0.0
    return torchvision.models.get_model(name, num_classes=classes, **options)


def build(work: Work) -> nn.Module:
    if work.net in TOKEN_NETS:
        return token_net(work.net, TOKEN_NETS[work.net][0], work.shape[0])
    if not work.layers():
        return torchvision_net(work.net, work.shape[-1])
    net = nn.Sequential(*(module for token in work.layers() for module in netdef_layer(token)))
    net(torch.zeros(2, *work.shape))
    return net
