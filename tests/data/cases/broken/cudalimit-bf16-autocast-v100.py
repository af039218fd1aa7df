import sys

import torch
import torch.nn.functional as F
from torch import nn


def main():
    device = torch.device(sys.argv[1])
    model = nn.Sequential(nn.Embedding(40, 16), nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 40)).to(
        device
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    dtype = torch.bfloat16
    scaler = torch.cuda.amp.GradScaler(enabled=dtype == torch.float16)
    for step in range(4):
        tokens = torch.randint(0, 40, (4, 9)).to(device)
        with torch.autocast(device_type=device.type, dtype=dtype):
            logits = model(tokens[:, :-1])
            loss = F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        print(step, loss.item())


if __name__ == "__main__":
    main()
