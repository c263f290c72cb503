#include "cli/vllm_table.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

namespace ringlet::cli {
namespace {

using enum VllmFlag::Takes;

// As of vLLM 0.36, with a few that older recipes have.
constexpr auto kVllmFlags = std::to_array<VllmFlag>({
    // Honoured, under another name or for some values.
    {.names = "tensor-parallel-size tp", .own_name = "workers"},
    {.names = "n", .own_name = "nnodes"},
    {.names = "r", .own_name = "node-rank"},
    {.names = "sc", .own_name = "speculative-config"},
    {.names = "device-memory-utilization", .own_name = "gpu-memory-utilization"},
    {.names = "shutdown-timeout", .own_name = "drain-timeout"},
    {"dtype", kValue, "bfloat16"},

    // Refused, but for some values.
    {"data-parallel-size data-parallel-size-local dp dpl pcp pipeline-parallel-size pp "
     "prefill-context-parallel-size",
     kValue, "1", "Give -tp the number of all GPUs, which may be any."},
    {"convert runner", kValue, "auto generate none", "Ringlet only generates text."},
    {"logprobs-mode", kValue, "raw_logprobs", "Logprobs are always raw."},
    {"response-role", kValue, "assistant", "Leave it out."},
    {"cpu-offload-gb ssl-cert-reqs", kValue, "0", "Leave it out."},
    {"hf-config-path tokenizer tokenizer-revision", kValue, "",
     "Put those files in the model's folder."},
    {"download-dir", kValue, "", "Set HF_HUB_CACHE instead."},
    {"hf-token", kValue, "", "Set HF_TOKEN instead."},
    {"device-ids", kValues, "", "Set CUDA_VISIBLE_DEVICES instead."},
    {"spec-method spec-model spec-tokens", kValue, "", "Use --speculative-config."},
    {"middleware root-path ssl-ca-certs ssl-ciphers uds", kValue, "",
     "Put a reverse proxy in front."},
    {"enable-lora", kNothing, "false", "Merge the adapter into the checkpoint."},
    {"default-mm-loras", kValue, "", "Merge the adapter into the checkpoint."},
    {"lora-modules", kValues, "", "Merge the adapter into the checkpoint."},
    {"enable-force-include-usage return-tokens-as-token-ids", kNothing, "false",
     "Ask for it in each request."},
    {"enable-mm-embeds enable-prompt-embeds enable-prompt-token-ids mm-encoder-only", kNothing,
     "false", "Ringlet takes only text. Leave it out."},
    {"allowed-local-media-path mm-tensor-refs-config", kValue, "",
     "Ringlet takes only text. Leave it out."},
    {"allowed-media-domains", kValues, "", "Ringlet takes only text. Leave it out."},
    {"data-parallel-external-lb data-parallel-hybrid-lb data-parallel-multi-port-external-lb "
     "disable-sliding-window enable-log-outputs enable-per-request-metrics "
     "enable-return-routed-experts enable-scale-out enable-server-load-tracking "
     "enable-sleep-mode enable-ssl-refresh enable-tokenizer-info-endpoint enable-trace-replay "
     "grpc return-sampling-mask skip-tokenizer-init tokens-only trust-request-chat-template",
     kNothing, "false", "Leave it out."},
    {"additional-config anthropic-disabled-thinking-effort aux-output-config "
     "data-parallel-rank dc diffusion-config ec-events-config ec-manager-config "
     "ec-transfer-config io-processor-plugin kv-events-config kv-transfer-config "
     "model-class-overrides otlp-traces-endpoint pooler-config quantization-config "
     "reasoning-config reasoning-effort-map scheduler-cls tool-server tool-strict-level "
     "watermark-config weight-transfer-config worker-cls worker-extension-cls",
     kValue, "", "Leave it out."},
    {"logits-processors masked-token-ids", kValues, "", "Leave it out."},

    // Needless: they tune what Ringlet finds out for itself, or lacks the need for.
    {"aggregate-engine-logging allow-credentials allow-deprecated-quantization "
     "async-scheduling checkpoint-prepare-on-startup cohere-is-reasoning-model "
     "cudagraph-metrics dcp-q-replicate disable-chunked-mm-input disable-custom-all-reduce "
     "disable-fastapi-docs disable-frontend-multiprocessing disable-hybrid-kv-cache-manager "
     "disable-log-requests disable-nccl-for-dp-synchronization disable-uvicorn-access-log "
     "enable-auto-tool-choice enable-batch-sharded-sampling enable-chunked-prefill "
     "enable-cumem-allocator enable-dbo enable-elastic-ep enable-ep-weight-filter enable-eplb "
     "enable-expert-parallel enable-extensible-kv-cache enable-fault-tolerance "
     "enable-flash-late-interaction enable-flashinfer-autotune enable-hc-sp "
     "enable-layerwise-nvtx-tracing enable-log-deltas enable-logging-iteration-details "
     "enable-lora-embedding-modules enable-mamba-cache-stochastic-rounding "
     "enable-mamba-shared-prefix-checkpoint enable-mfu-metrics enable-mixed-moe-lora-format "
     "enable-moe-shared-loras enable-nccl-comm-suspend enable-offline-docs enable-prefill-hold "
     "enable-prompt-tokens-details enable-reasoning enable-request-id-headers "
     "enable-shm-tensor-arena enable-tower-connector-lora ep "
     "exclude-tools-when-tool-choice-none fail-on-environ-validation fully-sharded-loras "
     "headless interleave-mm-strings jit-monitor-verbose kv-cache-metrics "
     "kv-sharing-fast-prefill language-model-only log-error-stack "
     "long-prefill-token-threshold-adaptive mm-device-do-normalize "
     "mm-encoder-fp8-scale-save-every-wrap monokernel numa-bind ray-workers-use-nsight "
     "release-weight-page-cache scheduler-reserve-full-isl shuffle-safetensors-files "
     "skip-mm-profiling sleep-mode-offload-cudagraph specialize-active-lora swa-bounded-replay "
     "trust-remote-code trust-request-mm-kwargs use-fp64-gumbel use-replayssm use-tqdm-on-load",
     kNothing, "*"},
    {"O ac all2all-backend all2all-timeout-seconds allowed-headers allowed-methods "
     "api-server-count asc async-scheduling-depth attention-backend attention-config "
     "block-size cache-aware-admission-threshold cache-aware-admission-window cc "
     "chat-template-content-format code-revision cohere-format compilation-config "
     "config-format cp-kv-cache-interleave-size cpu-distributed-timeout-seconds "
     "custom-histogram-buckets data-parallel-address data-parallel-backend "
     "data-parallel-coordinator-startup-timeout-seconds data-parallel-rpc-port "
     "data-parallel-start-rank data-parallel-supervisor-port dbo-decode-token-threshold "
     "dbo-prefill-token-threshold dbo-schedule dcp dcp-comm-backend "
     "dcp-kv-cache-interleave-size decode-context-parallel-size "
     "disable-access-log-for-endpoints distributed-executor-backend "
     "distributed-timeout-seconds dp-supervisor-probe-failure-threshold "
     "dp-supervisor-probe-interval-s dp-supervisor-probe-timeout-s dp-sync-interval dpa dpb "
     "dpp dpr elastic-ep-max-dp-size encoder-cache-size endpoint-plugin-stop-timeout "
     "engram-config eplb-config expert-placement-strategy fault-tolerance-config "
     "fingerprint-mode fingerprint-value gdn-prefill-backend guided-decoding-backend "
     "h11-max-header-count h11-max-incomplete-event-size ir-op-priority jit-monitor-mode "
     "kda-decode-backend kda-prefill-backend kernel-config kv-cache-metrics-sample "
     "kv-offloading-backend kv-offloading-size limit-mm-per-prompt linear-backend load-format "
     "log-level logging-config long-prefill-token-threshold lora-dtype lora-split-k-reduction "
     "mamba-backend mamba-block-size mamba-cache-dtype mamba-cache-philox-rounds "
     "mamba-prefill-backend mamba-ssm-cache-dtype mamba-ssu-algorithm "
     "max-async-kv-loads-per-step max-cpu-loras max-cudagraph-capture-size "
     "max-expert-lora-rank max-log-len max-logprobs max-lora-cls-labels max-lora-rank "
     "max-loras max-num-active-seqs max-num-inflight-kv-loads max-num-queued-reqs "
     "max-num-queued-tokens max-num-scheduled-tokens max-parallel-loading-workers "
     "max-seq-len-to-capture max-tokenize-tokens media-io-kwargs mm-encoder-attn-backend "
     "mm-encoder-attn-dtype mm-encoder-fp8-scale-path mm-encoder-fp8-scale-save-margin "
     "mm-encoder-fp8-scale-save-path mm-encoder-tp-mode mm-hasher-algorithm "
     "mm-ipc-gpu-memory-gb mm-processor-cache-gb mm-processor-cache-type mm-processor-device "
     "mm-processor-kwargs mm-shm-cache-buffer-name mm-shm-cache-max-object-size-mb "
     "mm-tensor-ipc model-impl model-loader-extra-config model-share-config moe-backend "
     "num-gpu-blocks-override num-scheduler-steps offload-backend offload-group-size "
     "offload-num-in-group offload-prefetch-step optimization-level "
     "per-request-spec-decode-metrics performance-mode pp-microbatch-min-tokens "
     "prefill-hold-max-wait prefill-hold-ttft-weight prefill-schedule-interval "
     "prefix-cache-retention-interval prefix-caching-hash-algo prefix-match-unit "
     "profiler-config pt-load-map-location q quantization reasoning-parser "
     "reasoning-parser-plugin renderer-num-workers replayssm-buffer-len "
     "safetensors-load-strategy safetensors-prefetch-block-size "
     "safetensors-prefetch-num-threads scheduling-policy seed show-hidden-metrics-for-version "
     "sleep-mode-backend sparse-indexer-topk-backend sse-keep-alive-interval stream-interval "
     "structured-outputs-config swap-space tokenizer-mode tool-call-parser tool-parser-plugin "
     "ubatch-size uvicorn-log-level video-pruning-method video-pruning-rate watchdog-config "
     "watermark",
     kValue, "*"},
    {"collect-detailed-traces cpu-offload-params cudagraph-capture-sizes ignore-patterns "
     "kv-cache-dtype-skip-layers lora-target-modules numa-bind-cpus numa-bind-nodes "
     "offload-params sleep-preserve-parameter-names",
     kValues, "*"},
});

}  // namespace

bool HasWord(std::string_view list, std::string_view word) {
  return !word.empty() &&
         fmt::format(" {} ", list).find(fmt::format(" {} ", word)) != std::string::npos;
}

const VllmFlag* FindVllmFlag(std::string_view name) {
  const auto* found = std::ranges::find_if(
      kVllmFlags, [&](const VllmFlag& flag) { return HasWord(flag.names, name); });
  return found == kVllmFlags.end() ? nullptr : found;
}

}  // namespace ringlet::cli
