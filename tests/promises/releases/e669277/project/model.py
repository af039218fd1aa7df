"""A small sequence classifier that trains on a CPU, and has three faults on an Apple GPU."""

import torch
from torch import nn


class Classifier(nn.Module):
    def __init__(self, vocabulary=1000, width=32, longest=128):
        super().__init__()
        self.embed = nn.Embedding(vocabulary, width)
        self.register_buffer("decay", torch.linspace(1, 0, longest, dtype=torch.float64))
        self.head = nn.Linear(width, 2)

    def forward(self, tokens):
        steps = tokens.shape[1]
        x = self.embed(tokens) * self.decay[:steps, None].float()
        position = torch.arange(steps) / steps
        x = x + position[:, None]
        return self.head(x.mode(dim=1).values)
