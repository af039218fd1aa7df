import torch

known = torch.ones(2).cuda()
needs_macos_14 = torch.ones(2, dtype=torch.bfloat16, device="mps")
not_selected = torch.ones(2, device="mps").numpy()
