import torch

device = "mps" if torch.backends.mps.is_available() else "cpu"
model = torch.nn.Linear(4, 2).to(device)
weights = torch.ones(2, dtype=torch.float64).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(6):
    (model(torch.ones(2, 4, device=device)) * weights).sum().backward()
    optimizer.step()
