import sys

import torch
import torch.nn.functional as F
from torch import nn


class Classifier(nn.Module):
    def __init__(self, side=2):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 8, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(8, 8, 3, stride=2, padding=1),
            nn.ReLU(),
        )
        self.pool = nn.AdaptiveAvgPool2d(side)
        self.head = nn.Linear(8 * side * side, 10)

    def forward(self, images):
        x = self.pool(self.features(images))
        return self.head(x.flatten(1))


def main():
    device = torch.device(sys.argv[1])
    model = Classifier().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for step in range(4):
        images = torch.randn(4, 3, 16, 16).to(device)
        labels = torch.randint(0, 10, (4,)).to(device)
        loss = F.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(step, loss.item())


if __name__ == "__main__":
    main()
