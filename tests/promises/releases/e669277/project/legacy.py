import torch

cache = torch.ones(2).cuda()
spare = torch.ones(2).cuda()  # torchdoctor: ignore[device-hardcoded]
table = torch.ones(2, dtype=torch.float64, device="mps")
values = torch.ones(2, device="mps").numpy()
common = torch.mode(torch.ones(2, device="mps"))
loader = torch.utils.data.DataLoader([1, 2], num_workers=2, collate_fn=lambda rows: rows)
for batch in loader:
    print(batch)
