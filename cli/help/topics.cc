#include "cli/help/topics.h"

#include <array>

namespace ringlet::cli {
namespace {

constexpr auto kCommandTopics = std::to_array<HelpTopic>({
    {"Serve a model", "serve coordinator worker"},
    {"Use a running server", "chat generate perplexity status"},
    {"Check and measure", "doctor bench qualify"},
    {"Prepare models", "plan pull cache synth"},
    {"Other commands", ""},
});

constexpr auto kFlagTopics = std::to_array<HelpTopic>({
    {"Model", "--model --revision --model-variant --engram-path --hf-overrides"},
    {"Nodes",
     "--workers --hosts --join --local --external-workers --node --memory --memory-bandwidth "
     "--link-latency --shard-cache-size --nnodes --node-rank --master-addr --master-port"},
    {"Addresses", "--host --port --grpc-port --base-url"},
    {"Cabling", "--suggest --from --transport --link-timeout --roce-traffic-class"},
    {"Answers",
     "--served-model-name --chat-template --default-chat-template-kwargs --generation-config "
     "--override-generation-config --system --thinking --token-ids --max-tokens --ignore-eos "
     "--prompt-logprobs"},
    {"Sampling", "--temperature --top-k --top-p --min-p"},
    {"Memory",
     "--max-model-len --kv-cache-tokens --kv-cache-memory-bytes --kv-cache-dtype "
     "--gpu-memory-utilization --enable-prefix-caching --request-memory"},
    {"Batching",
     "--max-num-seqs --max-num-batched-tokens --step-time --decode-burst --speculative-config"},
    {"Computing",
     "--device --gpu --threads --dtype --exact --expert-placement --kernels --enforce-eager"},
    {"Measuring",
     "--rounds --conversations --turns --input-len --turn-len --output-len --short-interval "
     "--short-input-len --short-output-len --timeout --sizes --iterations --wire --window --stride "
     "--only --small"},
    {"Recovery", "--recovery-timeout --stall-timeout --replan-after --drain-timeout"},
    {"Security",
     "--api-key-file --api-key --allow-unauthenticated --allowed-origins --allowed-hosts "
     "--cluster-token-file --cluster-token --ssl-certfile --ssl-keyfile --ssl-ca-certs"},
    {"Output", "--json --watch --receipt --trace --enable-log-requests --disable-log-stats"},
    {"General", ""},
});

struct ExampleRow {
  std::string_view path;
  const char* purpose;
  const char* command;
};

constexpr auto kExamples = std::to_array<ExampleRow>({
    {"ringlet", "Serve a small model", "ringlet serve HuggingFaceTB/SmolLM2-135M-Instruct"},
    {"ringlet", "Talk to it, from another terminal", "ringlet chat"},
    {"ringlet serve", "On two GPUs, with a context of 128,000 tokens",
     "ringlet serve MODEL --workers 2 --max-model-len 128k"},
    {"ringlet serve", "On this machine and two others, over ssh",
     "ringlet serve MODEL --hosts spark-b,spark-c"},
    {"ringlet serve", "For clients on other machines",
     "ringlet serve MODEL --host 0.0.0.0 --api-key-file key"},
    {"ringlet serve", "With the flags in a file", "ringlet serve --config serve.yaml"},
    {"ringlet coordinator", "Wait for three workers, on the management network",
     "ringlet coordinator MODEL --workers 3 --host 192.168.1.10 --config keys.yaml"},
    {"ringlet worker", "Join a coordinator",
     "ringlet worker --join 192.168.1.10:50051 --cluster-token-file token"},
    {"ringlet chat", "A conversation, in which /help lists the keys", "ringlet chat"},
    {"ringlet chat", "One answer, without reasoning",
     R"(ringlet chat "Why is the sky blue?" --no-thinking)"},
    {"ringlet generate", "Greedy, with each token's logprob",
     R"(ringlet generate "Once upon a time" --temperature 0 --json)"},
    {"ringlet perplexity", "In windows that overlap by half",
     "ringlet perplexity wiki.txt --window 2048 --stride 1024"},
    {"ringlet status", "Find the rank that holds up the others", "ringlet status --watch"},
    {"ringlet doctor", "Check this machine", "ringlet doctor"},
    {"ringlet doctor", "Check a ring of this machine and two others",
     "ringlet doctor --hosts spark-b,spark-c"},
    {"ringlet doctor", "Get the netplan files for a ring that has no addresses yet",
     "ringlet doctor --hosts spark-b,spark-c --suggest"},
    {"ringlet bench", "Prefill and decode on two workers", "ringlet bench MODEL --workers 2"},
    {"ringlet bench collective", "A decode's all-reduce and a prefill's",
     "ringlet bench collective --workers 2 --sizes 20KiB,8MiB"},
    {"ringlet bench serve", "Sixteen agents at once",
     "ringlet bench serve --base-url http://127.0.0.1:8000/v1 --conversations 16"},
    {"ringlet qualify", "Check a GPU's kernels", "ringlet qualify --device cuda --only kernels"},
    {"ringlet plan", "Whether a model fits on three DGX Sparks",
     "ringlet plan deepseek-ai/DeepSeek-V4.1-Flash --workers 3 --node gb10"},
    {"ringlet plan", "The same for a server's settings",
     "ringlet plan --config /etc/ringlet/coordinator.yaml --node gb10"},
    {"ringlet pull", "Download ahead of time", "ringlet pull HuggingFaceTB/SmolLM2-135M-Instruct"},
    {"ringlet cache", "Free the disks of a ring", "ringlet cache clear --hosts spark-b,spark-c"},
    {"ringlet synth", "A small model to measure", "ringlet synth bench-moe /tmp/bench-moe"},
    {"ringlet completion", "For this shell", "source <(ringlet completion)"},
    {"ringlet manual", "Read it without installing it", "ringlet manual | man -l -"},
});

}  // namespace

std::span<const HelpTopic> CommandTopics() { return kCommandTopics; }

std::span<const HelpTopic> FlagTopics() { return kFlagTopics; }

std::vector<HelpExample> ExamplesOf(std::string_view path) {
  std::vector<HelpExample> examples;
  for (const ExampleRow& row : kExamples) {
    if (row.path == path) examples.push_back({row.purpose, row.command});
  }
  return examples;
}

}  // namespace ringlet::cli
