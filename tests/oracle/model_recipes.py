"""Each family in miniature, in shapes that no rank count or tile divides."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Recipe:
    dtype: str
    config: dict[str, Any]
    max_shard_size: str = "1GB"
    model_type: str | None = None  # Where it is not the recipe's name.
    kept_in_float32: tuple[str, ...] = ()  # Parts of tensor names.
    fp8_block: int | None = None
    vision: dict[str, Any] | None = None  # Then `config` is the text part of the whole.
    zero_centred_norms: bool = False
    redraw: int = 0  # Raise it if the recorded cases meet a near tie.


_MINIMAX_SWITCHES = dict(
    use_qk_norm=True,
    qk_norm_type="per_layer",
    use_routing_bias=True,
    scoring_func="sigmoid",
    shared_intermediate_size=0,
    use_mtp=True,  # Announced, as in the published config, and absent.
    num_mtp_modules=3,
    mtp_transformer_layers=1,
)
_MINIMAX_ROUTER = ("mlp.gate.", "e_score_correction_bias")

_DEEPSEEK_YARN = dict(
    rope_type="yarn",
    rope_theta=10000.0,
    factor=4.0,
    original_max_position_embeddings=128,
    beta_fast=32.0,
    beta_slow=1.0,
    mscale=1.0,
    mscale_all_dim=1.0,
)
# A score is a sum of rectified products. With few heads, many would tie at zero.
_INDEXED_LATENT = dict(
    hidden_size=40,
    num_attention_heads=7,
    num_key_value_heads=7,
    q_lora_rank=22,
    kv_lora_rank=26,
    qk_nope_head_dim=14,
    v_head_dim=10,
    index_n_heads=25,
    index_head_dim=32,
    intermediate_size=136,
    moe_intermediate_size=68,
    scoring_func="sigmoid",
    topk_method="noaux_tc",
)
_QWEN_HYBRID = dict(
    hidden_size=40,
    num_hidden_layers=4,
    layer_types=["linear_attention", "linear_attention", "full_attention", "linear_attention"],
    num_attention_heads=6,
    num_key_value_heads=2,
    head_dim=32,
    linear_num_key_heads=5,
    linear_num_value_heads=10,
    linear_key_head_dim=12,
    linear_value_head_dim=10,
    rope_parameters=dict(
        rope_type="default",
        rope_theta=10000.0,
        partial_rotary_factor=0.25,
        mrope_section=[2, 1, 1],
        mrope_interleaved=True,
    ),
)
_QWEN_EXPERTS = dict(
    num_experts=5,
    num_experts_per_tok=3,
    moe_intermediate_size=68,
    shared_expert_intermediate_size=68,
)
_TOWER = dict(
    depth=1, hidden_size=8, intermediate_size=8, num_heads=1, patch_size=2, out_hidden_size=40
)
_QWEN_TOWER = _TOWER | dict(num_position_embeddings=4)

RECIPES = {
    "llama": Recipe(
        "float16",
        dict(
            hidden_size=54,
            num_hidden_layers=3,
            num_attention_heads=9,
            num_key_value_heads=3,
            head_dim=12,
            intermediate_size=168,
            attention_bias=True,
            tie_word_embeddings=True,
            # Leaves a frequency in each of the three bands.
            rope_parameters=dict(
                rope_type="llama3",
                rope_theta=10000.0,
                factor=8.0,
                low_freq_factor=1.0,
                high_freq_factor=4.0,
                original_max_position_embeddings=64,
            ),
        ),
    ),
    "qwen2": Recipe(
        "float32",
        dict(
            hidden_size=40,
            num_hidden_layers=2,
            num_attention_heads=28,
            num_key_value_heads=4,
            head_dim=8,
            intermediate_size=104,
            tie_word_embeddings=True,
            rope_parameters=dict(
                rope_type="yarn",
                rope_theta=10000.0,
                factor=4.0,
                original_max_position_embeddings=128,
            ),
        ),
    ),
    "qwen3": Recipe(
        "bfloat16",
        dict(
            hidden_size=56,
            num_hidden_layers=2,
            num_attention_heads=4,
            num_key_value_heads=2,
            head_dim=24,
            intermediate_size=203,
            rope_parameters=dict(rope_type="default", rope_theta=1000000.0),
        ),
        max_shard_size="100KB",
    ),
    "qwen3_moe": Recipe(
        "bfloat16",
        dict(
            hidden_size=40,
            num_hidden_layers=3,
            num_attention_heads=6,
            num_key_value_heads=2,
            head_dim=10,
            intermediate_size=136,
            mlp_only_layers=[1],
            num_experts=5,
            num_experts_per_tok=3,
            moe_intermediate_size=76,
            norm_topk_prob=True,
        ),
    ),
    "granitemoe": Recipe(
        "bfloat16",
        dict(
            hidden_size=40,
            num_hidden_layers=2,
            num_attention_heads=5,
            num_key_value_heads=1,
            intermediate_size=104,
            num_local_experts=5,
            num_experts_per_tok=3,
            tie_word_embeddings=True,
            embedding_multiplier=1.5,
            attention_multiplier=0.25,
            residual_multiplier=0.7,
            logits_scaling=1.25,
        ),
    ),
    "minimax_m2": Recipe(
        "bfloat16",
        dict(
            hidden_size=44,
            num_hidden_layers=2,
            num_attention_heads=15,
            num_key_value_heads=5,
            head_dim=20,
            rotary_dim=8,
            intermediate_size=76,
            num_local_experts=7,
            num_experts_per_tok=3,
            **_MINIMAX_SWITCHES,
        ),
        kept_in_float32=_MINIMAX_ROUTER,
    ),
    "minimax_m2_fp8": Recipe(
        "bfloat16",
        dict(
            hidden_size=72,  # This and the experts' width end in part of a block.
            num_hidden_layers=2,
            num_attention_heads=9,
            num_key_value_heads=3,
            head_dim=32,  # One block, as published.
            rotary_dim=16,
            intermediate_size=104,
            num_local_experts=5,
            num_experts_per_tok=3,
            **_MINIMAX_SWITCHES,
        ),
        model_type="minimax_m2",
        kept_in_float32=_MINIMAX_ROUTER,
        fp8_block=32,
        redraw=1,
    ),
    "deepseek_v3": Recipe(
        "bfloat16",
        dict(
            hidden_size=40,
            num_hidden_layers=3,
            num_attention_heads=7,
            num_key_value_heads=7,
            q_lora_rank=22,
            kv_lora_rank=26,
            qk_nope_head_dim=14,
            qk_rope_head_dim=8,
            v_head_dim=10,
            first_k_dense_replace=1,
            intermediate_size=136,
            n_routed_experts=15,
            n_group=5,
            topk_group=2,
            num_experts_per_tok=4,
            moe_intermediate_size=68,
            scoring_func="sigmoid",
            topk_method="noaux_tc",
            rope_parameters=_DEEPSEEK_YARN,
        ),
        kept_in_float32=("e_score_correction_bias",),
    ),
    "deepseek_v4": Recipe(
        "bfloat16",
        dict(
            hidden_size=40,
            num_hidden_layers=4,
            layer_types=[
                "sliding_attention",
                "compressed_sparse_attention",
                "heavily_compressed_attention",
                "compressed_sparse_attention",
            ],
            compress_rate_hca=10,
            sliding_window=13,
            num_attention_heads=15,
            head_dim=80,
            qk_rope_head_dim=16,
            q_lora_rank=18,
            o_groups=5,
            o_lora_rank=10,
            index_n_heads=17,
            index_head_dim=32,
            index_topk=7,
            num_hash_layers=2,
            n_routed_experts=5,
            num_experts_per_tok=3,
            moe_intermediate_size=68,
            swiglu_limit=1.25,
            topk_method="noaux_tc",
            rope_parameters=dict(
                rope_type="yarn",
                factor=4.0,
                original_max_position_embeddings=128,
                beta_fast=32.0,
                beta_slow=1.0,
            ),
        ),
        kept_in_float32=("_hc.", "hc_head", "sinks", "position_bias", "e_score_correction_bias"),
        redraw=5,
    ),
    "deepseek_v32": Recipe(
        "bfloat16",
        dict(
            **_INDEXED_LATENT,
            num_hidden_layers=2,
            qk_rope_head_dim=8,
            index_topk=23,
            first_k_dense_replace=1,
            n_routed_experts=6,
            n_group=3,
            topk_group=2,
            num_experts_per_tok=3,
            rope_parameters=_DEEPSEEK_YARN,
        ),
        kept_in_float32=("e_score_correction_bias",),
    ),
    "glm_moe_dsa": Recipe(
        "bfloat16",
        dict(
            **_INDEXED_LATENT,
            num_hidden_layers=4,
            indexer_types=["full", "shared", "full", "shared"],
            qk_rope_head_dim=8,
            index_topk=23,
            first_k_dense_replace=1,
            n_routed_experts=5,
            num_experts_per_tok=3,
            rope_parameters=dict(rope_type="default", rope_theta=10000.0),
        ),
        kept_in_float32=("e_score_correction_bias",),
    ),
    "glm5_next": Recipe(
        "bfloat16",
        dict(
            **_INDEXED_LATENT,
            num_hidden_layers=4,
            layer_types=["linear_attention", "full_attention"] * 2,
            mlp_layer_types=["dense", "sparse", "sparse", "sparse"],
            linear_attn_config=dict(
                num_heads=5, head_dim=12, short_conv_kernel_size=4, gate_lower_bound=-5.0
            ),
            index_topk=24,
            index_kpool=4,
            n_routed_experts=5,
            num_experts_per_tok=3,
            swiglu_limit=1.25,
            pad_token_id=None,
        ),
        kept_in_float32=("e_score_correction_bias", "A_log", "dt_bias", "_hc.base", "_hc.scale"),
        vision=_TOWER | dict(projection_intermediate_size=8),
    ),
    "qwen3_5": Recipe(
        "bfloat16",
        dict(**_QWEN_HYBRID, intermediate_size=136),
        model_type="qwen3_5_text",  # As a model is saved once its tower has been cut off.
        zero_centred_norms=True,
    ),
    "qwen3_5_moe": Recipe(
        "bfloat16",
        _QWEN_HYBRID | _QWEN_EXPERTS,
        vision=_QWEN_TOWER,
        zero_centred_norms=True,
    ),
    "qwen4_exp": Recipe(
        "bfloat16",
        dict(
            **_QWEN_HYBRID,
            **_QWEN_EXPERTS,
            output_gate_type="sigmoid",
            hc_lowrank=14,
            indexer_n_heads=25,
            indexer_kv_heads=1,
            indexer_head_dim=32,
            indexer_budget=24,
            indexer_compress_ratio=4,
            ple_layer_ids=[2],
            ple_embed_dim=48,
            heads_per_ngram=3,
            ngram_vocab_size_base=100,
            make_ngram_vocab_size_divisible_by=12,
            split_ngram_parts=12,  # Over ten, so that sorting their names as text would show.
            eos_token_id=290,
        ),
        vision=_QWEN_TOWER,
        zero_centred_norms=True,
    ),
}
