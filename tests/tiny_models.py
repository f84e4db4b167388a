"""Tiny random backbones with real tokenizers, made offline."""

import string
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

LIMIT = 128
"""The longest sequence that every tiny backbone takes."""

_WORDS = """
the of and to in is was it he she they we you that this for on with as at by from or an be are were been has have had
not no yes but if then than because so when while what which who why how there here his her their our your my its him
them me us do does did can could would should will may might must wish make makes made sense common good bad great
awful fine poor best worst love hate like happy sad true false right wrong big small hot cold old new long short high
low fast slow red green blue black white one two three four five many some all every more most very too only also
never always often just again now today night day morning week year time man woman child boy girl people friend family
mother father teacher doctor dog cat bird fish horse elephant apple bread milk water tea coffee food cake egg house
home room kitchen fridge table chair bed door window car bus train road school work shop park river sea sun moon sky
rain snow tree book film movie story music game ball phone money box bag put take took go went come came eat ate drink
drank see saw read write wrote run ran walk sleep play buy bought open close use used give gave get got say said think
know want need keep find live into out up down over under after before about review text row number option answer
question positive negative neutral repeat
"""
_SPECIAL = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
_CHARACTERS = string.ascii_lowercase + string.digits
_PIECES = [
    *_SPECIAL.values(),
    *_CHARACTERS,
    *string.punctuation,
    *(f"##{character}" for character in _CHARACTERS),
    *_WORDS.split(),
]
_VOCABULARY = {piece: index for index, piece in enumerate(dict.fromkeys(_PIECES))}

_RELATIVE = {"relative_attention": True, "pos_att_type": ["c2p", "p2c"], "position_biased_input": False}
_SETTINGS = {
    "bert": {},
    # RoBERTa's positions start after the padding index.
    "roberta": {"type_vocab_size": 1, "max_position_embeddings": LIMIT + 1},
    "deberta": {**_RELATIVE, "type_vocab_size": 0},
    "deberta-v2": {
        **_RELATIVE,
        "type_vocab_size": 0,
        "position_buckets": 32,
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
    },
    "electra": {"embedding_size": 16},
    "albert": {"embedding_size": 16},
    "modernbert": {
        "local_attention": 16,
        "global_attn_every_n_layers": 2,
        "bos_token_id": 2,
        "cls_token_id": 2,
        "eos_token_id": 3,
        "sep_token_id": 3,
    },
}
FAMILIES = tuple(_SETTINGS)
_SETTINGS |= dict.fromkeys(("xlm-roberta", "camembert"), _SETTINGS["roberta"])
_SEQUENCE_TO_SEQUENCE = {"eos_token_id": 3, "bos_token_id": 2, "decoder_start_token_id": 2}
_BART = {"decoder_layers": 1, "decoder_attention_heads": 2, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64}
_T5 = {"d_kv": 16, "d_ff": 64, "num_decoder_layers": 1, "max_position_embeddings": None}
_DECODER = {"pad_token_id": None, "eos_token_id": 3, "bos_token_id": 2}
_LLAMA = _DECODER | {"num_key_value_heads": 2, "head_dim": 16}
OTHER_FAMILIES = {
    **{family: {} for family in ("distilbert", "mpnet", "ernie", "megatron-bert", "roformer", "fnet", "convbert")},
    **dict.fromkeys(("llama", "mistral", "qwen3", "gemma2"), _LLAMA),
    "qwen2": _LLAMA | {"vocab_size": len(_VOCABULARY) + 1},
    **dict.fromkeys(("gpt2", "gpt_neox", "bloom"), _DECODER),
    **dict.fromkeys(("bart", "mbart"), _SEQUENCE_TO_SEQUENCE | _BART),
    **dict.fromkeys(("t5", "mt5"), _SEQUENCE_TO_SEQUENCE | _T5),
    "xlnet": {"d_head": 16, "d_inner": 64, "max_position_embeddings": None},
    "canine": {"num_hash_buckets": LIMIT, "downsampling_rate": 2, "upsampling_kernel_size": 2},
    "xlm": {"pad_index": 0},
    "longformer": {"attention_window": 8, "max_position_embeddings": LIMIT + 1},
    "big_bird": {"attention_type": "original_full"},
    "mobilebert": {"embedding_size": 16, "intra_bottleneck_size": 16, "true_hidden_size": 16},
    "funnel": {
        "block_sizes": [1, 1],
        "d_head": 16,
        "d_inner": 64,
        "num_hidden_layers": None,
        "architectures": ["FunnelModel"],
    },
}
"""They have no packed pass. A size that is None is left to the family."""
_SETTINGS |= OTHER_FAMILIES
_WITHOUT_TOKEN_TYPES = (
    *OTHER_FAMILIES.keys() - {"ernie", "xlnet", "convbert"},
    "roberta",
    "xlm-roberta",
    "camembert",
    "modernbert",
)


def tiny_backbone(folder: Path, family: str = "bert", *, num_labels: int | None = None, **settings) -> Path:
    """Write a bare encoder, or with `num_labels` one that has a classification head. `settings` go to its config."""
    sizes = {
        "vocab_size": len(_VOCABULARY),
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 64,
        "max_position_embeddings": LIMIT,
        "pad_token_id": 0,
        "initializer_range": 0.1,
    }
    stated = sizes | _SETTINGS[family] | settings
    config = transformers.AutoConfig.for_model(
        family, **{key: value for key, value in stated.items() if value is not None or key == "pad_token_id"}
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        if num_labels is None:
            model = transformers.AutoModel.from_config(config)
        else:
            config.num_labels = num_labels
            model = transformers.AutoModelForSequenceClassification.from_config(config)
    model.save_pretrained(folder)
    _tokenizer(token_types=family not in _WITHOUT_TOKEN_TYPES).save_pretrained(folder)
    return Path(folder)


def _tokenizer(token_types):
    pieces = Tokenizer(models.WordPiece(_VOCABULARY, unk_token="[UNK]"))
    pieces.normalizer = normalizers.BertNormalizer(lowercase=True)
    pieces.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    pieces.decoder = decoders.WordPiece()
    pieces.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B:1 [SEP]:1" if token_types else "[CLS] $A [SEP] [SEP] $B [SEP]",
        special_tokens=[(token, _VOCABULARY[token]) for token in ("[CLS]", "[SEP]")],
    )
    inputs = ["input_ids", "token_type_ids", "attention_mask"] if token_types else ["input_ids", "attention_mask"]
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces, model_max_length=LIMIT, model_input_names=inputs, **_SPECIAL
    )
