"""Faults of a Mac, and a model that never gets there."""

import torch
from torch.utils.data import DataLoader

torch.ones(2).cuda()
torch.ones(2, device="mps").numpy()
torch.nn.functional.adaptive_avg_pool2d(torch.ones(1, 1, 7, 7, device="mps"), 3)
model = torch.nn.Linear(4, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for rows in DataLoader(torch.ones(4, 4), 2, num_workers=1, collate_fn=lambda r: torch.stack(r)):
    model(rows).sum().backward()
    optimizer.step()
