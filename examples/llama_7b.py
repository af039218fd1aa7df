"""python llama_7b.py BATCH DTYPE: trains a Llama of 6.7B parameters on 2,048 tokens a row.

It needs transformers. docs/memory.md shows how to learn whether it fits a GPU that you lack.
"""

import sys

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

if not torch.cuda.is_available():
    sys.exit("This needs a CUDA GPU, real or virtual.")

batch, dtype = int(sys.argv[1]), getattr(torch, sys.argv[2])
model = AutoModelForCausalLM.from_config(LlamaConfig(), dtype=dtype).to("cuda")
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(1000):
    ids = torch.randint(32000, (batch, 2048), device="cuda")
    loss = model(input_ids=ids, labels=ids).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(loss.item())
