"""Training jobs whose peak memory a real GPU settles. Most of them need transformers."""

# It prints what the GPU's counters say: allocated, then reserved.
SOURCE = """
import sys, torch, torch.nn.functional as F
from torch import nn
device, name, precision, *options = sys.argv[1:]
def words(*shape):
    return torch.randint(5, 1000, shape, device=device)
def noise(*shape):
    return torch.rand(shape, device=device, dtype=dtype)
def text(*shape):
    return lambda: dict.fromkeys(("input_ids", "labels"), words(*shape))
def images(count):
    return lambda: dict(pixel_values=noise(count, 3, 224, 224), labels=words(count) % 2)
def of(kind, task, **config):
    import transformers
    config = transformers.AutoConfig.for_model(kind, **config)
    attention = "eager" if "eager" in options else None
    return getattr(transformers, "AutoModelFor" + task).from_config(config, attn_implementation=attention)
class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.words, self.body, self.head = nn.Embedding(1000, 512), kind(512, 1024, 2), nn.Linear(1024, 1000)
    def forward(self, input_ids, labels):
        scores = self.head(self.body(self.words(input_ids))[0])
        return {"loss": F.cross_entropy(scores.flatten(0, 1), labels.flatten())}
class Plain(nn.Sequential):
    def forward(self, x):
        return {"loss": super().forward(x).square().mean()}
def encoder():
    return Plain(nn.TransformerEncoder(nn.TransformerEncoderLayer(512, 8, batch_first=True), 6))
def volumes():
    block = lambda a, b: nn.Sequential(nn.Conv3d(a, b, 3, padding=1), nn.InstanceNorm3d(b), nn.ReLU())
    return Plain(block(1, 32), nn.MaxPool3d(2), block(32, 64), nn.ConvTranspose3d(64, 32, 2, 2), block(32, 2))
SMALL = dict(hidden_size=1024, intermediate_size=2816, num_hidden_layers=6, num_attention_heads=16, vocab_size=32000)
JOBS = {
    "gpt2": (lambda: of("gpt2", "CausalLM"), text(4, 512)),
    "llama": (lambda: of("llama", "CausalLM", num_key_value_heads=4, **SMALL), text(4, 1024)),
    "bert": (lambda: of("bert", "MaskedLM"), text(16, 256)),
    "t5": (lambda: of("t5", "Seq2SeqLM", decoder_start_token_id=0), text(8, 256)),
    "vit": (lambda: of("vit", "ImageClassification"), images(32)),
    "swin": (lambda: of("swin", "ImageClassification"), images(32)),
    "resnet": (lambda: of("resnet", "ImageClassification"), images(64)),
    "convnext": (lambda: of("convnext", "ImageClassification"), images(32)),
    "mobilenet": (lambda: of("mobilenet_v2", "ImageClassification"), images(64)),
    "whisper": (lambda: of("whisper", "SpeechSeq2Seq"), lambda: dict(input_features=noise(8, 80, 3000), labels=words(8, 64))),
    "lstm": (lambda: Recurrent(nn.LSTM), text(256, 64)),
    "gru": (lambda: Recurrent(nn.GRU), text(256, 64)),
    "encoder": (encoder, lambda: dict(x=noise(32, 512, 512))),
    "volumes": (volumes, lambda: dict(x=noise(2, 1, 96, 96, 96))),
}
dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32
make, batch = JOBS[name]
model = make().to(device, dtype).train()
if "checkpointed" in options:
    model.gradient_checkpointing_enable()
optimizer = torch.optim.AdamW(model.parameters(), fused="fused" in options or None)
for _ in range(3):
    with torch.autocast(device, torch.bfloat16, precision == "autocast"):
        loss = model(**batch())["loss"]
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print(torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved())
"""
VARIANTS = (
    *("gpt2 float32", "gpt2 autocast eager", "bert autocast fused", "t5 float32"),
    *("llama bfloat16", "llama autocast", "llama bfloat16 checkpointed", "whisper autocast"),
    *("vit autocast", "swin float32", "resnet float32", "resnet autocast"),
    *("convnext autocast", "mobilenet float32", "volumes float32"),
    *("lstm float32", "gru float32", "encoder float32", "encoder autocast"),
)
