import sys

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def accuracy(model, features, labels):
    with torch.no_grad():
        predicted = model(features).argmax(dim=1)
    return np.mean(predicted.cpu().numpy() == labels)


def main():
    device = torch.device(sys.argv[1])
    loader = DataLoader(
        TensorDataset(torch.randn(32, 10), torch.randint(0, 3, (32,))), batch_size=8
    )
    held_out, held_out_labels = torch.randn(12, 10), np.random.randint(0, 3, size=12)
    model = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Linear(16, 3)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for epoch in range(2):
        for x, y in loader:
            loss = F.cross_entropy(model(x.to(device)), y.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(epoch, loss.item(), accuracy(model, held_out.to(device), held_out_labels))


if __name__ == "__main__":
    main()
