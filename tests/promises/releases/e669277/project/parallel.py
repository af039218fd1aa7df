"""As many faults of CUDA GPUs as one process can show."""

import copy

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn


class TimeMajor(nn.Module):
    alphabet = "ACGT"

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 5)

    def forward(self, x):
        return self.linear(x).transpose(0, 1)


class WithLoss(TimeMajor):
    def forward(self, x):
        return self.linear(x.to(next(self.parameters()).device)).sum()


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        return torch.ones(2).cuda()


x = torch.ones(4, 6, 4).cuda()
x + torch.ones(4)
x.to("cuda:5")
nn.utils.rnn.pack_padded_sequence(x, torch.tensor([4] * 6).cuda())
with torch.autocast("cuda"):
    F.binary_cross_entropy(x.sigmoid(), x)
with torch.autocast("cuda", dtype=torch.bfloat16):
    x @ x.mT
x.long() @ x.long().mT
torch.fft.fft(x.half(), dim=1)
with nn.attention.sdpa_kernel(nn.attention.SDPBackend.FLASH_ATTENTION):
    F.scaled_dot_product_attention(x[None], x[None], x[None])
list(torch.utils.data.DataLoader(Rows(), num_workers=1, multiprocessing_context="fork"))

copy.deepcopy(nn.LSTM(4, 4).cuda())(x)

wrapped = nn.DataParallel(TimeMajor().cuda())
hasattr(wrapped, "alphabet")
wrapped(x).sum().backward()
nn.DataParallel(WithLoss().cuda())(x).backward()
nn.DataParallel(nn.Linear(4, 4).to("cuda:1"))(x)

half = nn.Linear(4, 4).cuda().half()
scaler, optimizer = torch.amp.GradScaler(), torch.optim.SGD(half.parameters(), lr=0.1)
scaler.scale(half(x.half()).sum()).backward()
scaler.step(optimizer)

dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
dist.all_reduce(torch.ones(2))
net = nn.Linear(4, 4)
net.unused = nn.Linear(1, 1)
model = nn.parallel.DistributedDataParallel(net.cuda(), device_ids=[0])
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(2):
    model(x).sum().backward()
    optimizer.step()
