import torch
from torch import nn


class Small(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.linear = nn.Linear(width, 2)
        self.register_buffer("scale", torch.ones(2, dtype=torch.float64))

    def forward(self, x):
        return torch.softmax(self.linear(x) * self.scale.float(), dim=1)
