"""Writes llama.cpp models with random Q8_0 weights, which take as long to run as trained ones."""

from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np

_BLOCK_WEIGHTS = 32
_Q8_BLOCK = np.dtype([("scale", np.float16), ("weights", np.int8, _BLOCK_WEIGHTS)])
_WEIGHT_SCALE = 2e-4  # keeps activations finite through every layer


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    feed_forward: int
    heads: int
    key_heads: int
    vocabulary: int


SHAPES = {
    "tiny": Shape(2, 128, 256, 4, 2, 512),  # quick enough for a driver that runs on the CPU
    "1.1B": Shape(22, 2048, 5632, 32, 4, 32_000),  # TinyLlama's
    "8B": Shape(32, 4096, 14_336, 32, 8, 128_256),  # Llama 3's
}


def model_file(model: str, folder: Path) -> Path:
    """The file of a model that is given by its path, or else is one of SHAPES and written here."""
    if model not in SHAPES:
        return Path(model).absolute()
    path = folder / "model.gguf"
    write_model(SHAPES[model], path)
    return path


def write_model(shape: Shape, path: Path) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(2048)
    writer.add_block_count(shape.layers)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    _add_vocabulary(writer, shape.vocabulary)

    # Every matrix is a view of the same random blocks, so that a large model needs little memory.
    blocks = _random_blocks(max(shape.vocabulary, shape.feed_forward) * shape.width)
    for name, (rows, columns) in _matrices(shape).items():
        weights = blocks[: rows * columns // _BLOCK_WEIGHTS].view(np.uint8).reshape(rows, -1)
        writer.add_tensor(f"{name}.weight", weights, raw_dtype=gguf.GGMLQuantizationType.Q8_0)
    norms = [f"blk.{i}.{part}_norm" for i in range(shape.layers) for part in ("attn", "ffn")]
    for name in [*norms, "output_norm"]:
        writer.add_tensor(f"{name}.weight", np.ones(shape.width, np.float32))

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _matrices(shape: Shape) -> dict[str, tuple[int, int]]:
    """The rows and columns of each matrix, by its name."""
    width, key_width = shape.width, shape.width * shape.key_heads // shape.heads
    of_each_layer = {
        "attn_q": (width, width),
        "attn_k": (key_width, width),
        "attn_v": (key_width, width),
        "attn_output": (width, width),
        "ffn_gate": (shape.feed_forward, width),
        "ffn_up": (shape.feed_forward, width),
        "ffn_down": (width, shape.feed_forward),
    }
    matrices = dict.fromkeys(("token_embd", "output"), (shape.vocabulary, width))
    for layer in range(shape.layers):
        matrices |= {f"blk.{layer}.{name}": size for name, size in of_each_layer.items()}
    return matrices


def _random_blocks(weights: int) -> np.ndarray:
    random_bytes = np.random.default_rng(0).bytes(weights // _BLOCK_WEIGHTS * _Q8_BLOCK.itemsize)
    blocks = np.frombuffer(bytearray(random_bytes), _Q8_BLOCK)
    blocks["scale"] = _WEIGHT_SCALE
    return blocks


def _add_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
    kind = gguf.TokenType
    tokens = {"<unk>": kind.UNKNOWN, "<s>": kind.CONTROL, "</s>": kind.CONTROL}
    tokens |= {f"<0x{byte:02X}>": kind.BYTE for byte in range(256)}
    tokens |= {f"w{number}": kind.NORMAL for number in range(size - len(tokens))}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
