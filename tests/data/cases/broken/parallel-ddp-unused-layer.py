import sys
import tempfile

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn


class Pyramid(nn.Module):
    def __init__(self):
        super().__init__()
        self.levels = nn.ModuleList(nn.Linear(10, 4) for _ in range(3))

    def forward(self, x):
        return self.levels[0](x) + self.levels[1](F.relu(x))


def train(rank, world, folder):
    device = torch.device(sys.argv[1], rank)
    model = Pyramid().to(device)
    if world > 1:
        torch.cuda.set_device(rank)
        dist.init_process_group(
            "nccl", init_method=f"file://{folder}/store", rank=rank, world_size=world
        )
        model = nn.parallel.DistributedDataParallel(model, device_ids=[rank])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(4):
        x, y = torch.randn(8, 10).to(device), torch.randn(8, 4).to(device)
        loss = F.mse_loss(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(rank, step, loss.item())
    if world > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    world = torch.cuda.device_count() if sys.argv[1] == "cuda" else 1
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(train, args=(world, folder), nprocs=world)
