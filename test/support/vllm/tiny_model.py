"""The model `tiny`: a tokenizer, a config and scripted replies, with no weights. Usage: tiny_model.py DIR"""

import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path

EOS = b"<|im_end|>"
THOUGHT = [b"<think>", b"Let", b" me", b" think", b" briefly", b".", b"</think>"]
# The Korean is split inside its characters, so that the detokenizer has to hold bytes back.
GREETING = [b"Hello", b" from", b" tiny", b" \xed", b"\x95", b"\x9c", b"\xea", b"\xb5", b"\xad", b"!"]
CALL = [b"<tool_call>", b"\n", b'{"', b"name", b'":', b' "', b"get", b"_weather", b'",', b' "', b"arguments", b'":']
CALL += [b' {"', b"city", b'":', b' "', b"Se", b"oul", b'"}}\n', b"</tool_call>"]
TICKS = [b" tick", b" tock"]
# As in Qwen3, the parsers' tags are single tokens that stay in the decoded text.
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
SPECIAL = ["<|im_start|>", EOS.decode()]
PIECES = list(
    dict.fromkeys([*(bytes([b]) for b in range(256)), *THOUGHT, *GREETING, *CALL, *TICKS, b"<|im_start|>", EOS])
)

TEMPLATE = r"""
{%- if tools %}{{ '<|im_start|>system\n<tools>' + tools | tojson + '</tools><|im_end|>\n' }}{% endif %}
{%- for m in messages %}{{ '<|im_start|>' + m.role + '\n' + (m.content or '') + '<|im_end|>\n' }}{% endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}
{%- if enable_thinking is false %}{{ '<think>\n\n</think>\n\n' }}{% endif %}{% endif %}"""


def reply(prompt_ids: list[int]) -> Iterator[int]:
    """Goes by the templated prompt alone, as a real model must. Never runs dry, for `ignore_eos`."""
    prompt = b"".join(PIECES[i] for i in prompt_ids)
    thought = [] if prompt.endswith(b"</think>\n\n") else THOUGHT
    if b"[forever]" in prompt:
        answer = []
    elif b"<tools>" in prompt and b"<|im_start|>tool\n" not in prompt:
        answer = [*CALL, EOS]
    else:
        answer = [*GREETING, EOS]
    return map(PIECES.index, itertools.chain(thought, answer, itertools.cycle(TICKS)))


def write(folder: Path) -> None:
    from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

    # Byte-level vocabularies spell each unprintable byte as a character from U+0100 up.
    unprintable = [*range(33), *range(127, 161), 173]
    spelling = {byte: 256 + i for i, byte in enumerate(unprintable)}
    vocab = {piece.decode("latin-1").translate(spelling): i for i, piece in enumerate(PIECES)}
    tokenizer = Tokenizer(models.BPE(vocab, merges=[]))  # With no merges, a prompt is one token a byte.
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in TAGS])
    tokenizer.add_special_tokens(SPECIAL)

    config = {"architectures": ["Qwen3ForCausalLM"], "model_type": "qwen3", "torch_dtype": "float32"}
    sizes = {"vocab_size": len(PIECES), "max_position_embeddings": 32768, "eos_token_id": PIECES.index(EOS)}
    files = {
        "tokenizer.json": tokenizer.to_str(),
        "tokenizer_config.json": json.dumps(
            {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": EOS.decode(), "chat_template": TEMPLATE}
        ),
        "config.json": json.dumps(config | sizes),
        # vLLM finds a platform only by its entry point; with DIR on PYTHONPATH, this is enough to be one.
        "scripted-0.dist-info/METADATA": "Name: scripted\nVersion: 0\n",
        "scripted-0.dist-info/entry_points.txt": "[vllm.platform_plugins]\nscripted = tiny_model:platform\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def platform() -> str:
    return "vllm.platforms.cpu.CpuPlatform"


if __name__ == "__main__":
    write(Path(sys.argv[1]))
