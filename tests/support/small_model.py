"""Downloads a small real model, and writes it for llama.cpp to serve.

The model's makers publish no GGUF file of it, and llama.cpp's own converter needs PyTorch.
"""

from pathlib import Path

import gguf
import numpy as np
import orjson
import safetensors
from huggingface_hub import constants, snapshot_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The environment may set a wait that is too long for the HTTP client's timer, which then raises an error.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 600)


def _write_settings(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _write_vocabulary(writer, folder):
    tokenizer = orjson.loads((folder / "tokenizer.json").read_bytes())
    ids, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def _write_weights(writer, folder, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, tensor in safetensors.deserialize((folder / "model.safetensors").read_bytes()):
        # A bfloat16 is the upper half of a float32.
        weights = (np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16).view(np.float32)
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbouring rows, not a head's two halves.
            weights = weights.reshape(-1, 2, half_head, config["hidden_size"]).swapaxes(1, 2)
        weights = weights.reshape(tensor["shape"]).astype(np.float16 if len(tensor["shape"]) == 2 else np.float32)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights)


def convert(path):
    folder = Path(snapshot_download(MODEL, allow_patterns=["config.json", "tokenizer*.json", "model.safetensors"]))
    config, writer = orjson.loads((folder / "config.json").read_bytes()), gguf.GGUFWriter(path, "llama")
    _write_settings(writer, config)
    _write_vocabulary(writer, folder)
    _write_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
