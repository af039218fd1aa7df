"""Trains five architectures: each on a GPU of its own, or on the CPU under torch's MemTracker.

They take no dropout and name their optimizer's kernels, so that the CPU and CUDA hold the same.
"""

import gc
import json

import diffusers
import torch
import transformers as hf

SIZES = dict(hidden_size=256, intermediate_size=768, num_hidden_layers=4, num_attention_heads=4)
NO_DROPOUT = dict(hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)


def text(device):
    ids = torch.randint(2000, (4, 256), device=device)
    return dict(input_ids=ids, labels=ids)


def images(device):
    labels = torch.zeros(8, dtype=torch.int64, device=device)
    return dict(pixel_values=torch.rand(8, 3, 128, 128, device=device), labels=labels)


def noise(device):
    return dict(sample=torch.rand(4, 3, 32, 32, device=device), timestep=1)


MODELS = {
    "Llama": (lambda: hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=2000, **SIZES)), text),
    "BERT": (
        lambda: hf.BertForMaskedLM(hf.BertConfig(vocab_size=2000, **SIZES, **NO_DROPOUT)),
        text,
    ),
    "ViT": (lambda: hf.ViTForImageClassification(hf.ViTConfig(**SIZES, image_size=128)), images),
    "ResNet": (lambda: hf.ResNetForImageClassification(hf.ResNetConfig(depths=[1] * 4)), images),
    "UNet": (lambda: diffusers.UNet2DModel(block_out_channels=(32, 32, 64, 64)), noise),
}


def train(model, inputs, device, between_steps=lambda: None):
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    for _ in range(2):
        output = model(**inputs(device))
        (output.loss if "loss" in output else output.sample.mean()).backward()
        del output
        optimizer.step()
        optimizer.zero_grad()
        between_steps()


def tracked_peak(model, inputs):
    from torch.distributed._tools.mem_tracker import MemTracker

    tracker = MemTracker()
    tracker.track_external(model)
    with tracker:
        train(model, inputs, "cpu", tracker.reset_mod_stats)
    return tracker.get_tracker_snapshot("peak")[torch.device("cpu")]["Total"]


if __name__ == "__main__":
    if torch.cuda.is_available():
        for gpu, (make, inputs) in enumerate(MODELS.values()):
            train(make().to(gpu), inputs, gpu)
            gc.collect()
    else:
        print(json.dumps({name: tracked_peak(make(), x) for name, (make, x) in MODELS.items()}))
