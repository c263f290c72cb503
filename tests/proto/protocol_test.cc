#include <google/protobuf/text_format.h>
#include <nlohmann/json.hpp>

#include "coordinator/fabric/findings.h"
#include "core/json_file.h"
#include "core/os/file.h"
#include "core/os/scratch_folder.h"
#include "proto/codec.h"
#include "proto/fabric_json.h"
#include "tests/support/errors.h"

namespace ringlet::proto {
namespace {

using nlohmann::json;

// Never rewrite it: it stands for the reports that users have saved.
constexpr const char* kSavedReport = RINGLET_TEST_DATA "/fabric/four_sparks.format1.json";

template <class Encoded>
Encoded FromText(const std::string& text) {
  Encoded encoded;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &encoded)) << text;
  return encoded;
}

template <class Encoded>
void ExpectRoundTrip(const std::string& body) {
  const auto encoded = FromText<Encoded>("epoch: 7 " + body);
  EXPECT_EQ(Encode(Decode(encoded)).DebugString(), encoded.DebugString());
}

TEST(Codec, KeepsEveryFieldFromAWorker) {
  for (const char* body :
       {R"(hello { protocol: 1 host_name: "a" host_id: "b" pid: 2 cores: 3
                   memory_bytes: 130000000000 arithmetic: "c" threads: 4
                   gpu { name: "d" id: "e" arithmetic: "f" memory_bytes: 5 required: true
                         has_watchdog: true pools_memory: true }
                   version: "g" kept { digest: 0xFEDCBA9876543210 bytes: 6 on_gpu: true plan_memory: 7 } })",
        "heartbeat { progress: 1 stepping: true awaited: 0 exchange: 2 }",
        "heartbeat { peak_resident_bytes: 130000000000 }",
        R"(heartbeat { resident_bytes: 1 compute_seconds: 2 wait_seconds: 3 expert_picks: [4, 5]
                       expert_imbalance: [6] links { peer: 7 sent_bytes: 8 errors: 9 } })",
        "ready { timings { bytes: 1 median_seconds: 0.5 p99_seconds: 2 } }",
        R"(ready { uses_nccl: true nccl_passed_over: "a" shard_digest: 1 })",
        "step_result { number: 1 tokens: [2, 3] logprobs: [-1, nan] digest: 0xFEDCBA9876543210 }",
        "step_result { alternative_tokens: [2, -1] alternative_logprobs: [-1, 0] }",
        "step_result { microseconds: 3 }",
        R"(step_trace { rank: 1 host_name: "a" host_id: "b" sent: 2 step: 3 sequences: 4 tokens: 5
                        spans { kind: 3 name: "c" start: 6 end: 7 } })",
        R"(failed { cause: "not UTF-8: \377" permanent: true })"}) {
    ExpectRoundTrip<v1::WorkerMessage>(body);
  }
  const json saved = ReadJsonObject(kSavedReport);
  const transport::Node node = ParseNode(saved["nodes"][0].dump());
  EXPECT_EQ(FormatNode(std::get<transport::Node>(Decode(Encode(WorkerMessage{1, node})).body)),
            FormatNode(node));
  const WorkerMessage measured{1, transport::Measurement{"Lost.", 0.5, 2, 3, true}};
  EXPECT_THAT(std::get<transport::Measurement>(Decode(Encode(measured)).body),
              testing::FieldsAre("Lost.", 0.5, 2, 3, true));
}

TEST(Codec, KeepsEveryFieldFromTheCoordinator) {
  const std::string wiring = R"({ traffic_class: 0
    self: 2 graph: [2, 5, 2] epoch_key: 0xFEDCBA9876543210 name: "a" timeout_ms: 3 crowded: true
    peers { rank: 1 transport: 2 dial: true name: "b" endpoint { host: "c" port: 4 local_name: "d" }
            rails { interface: "e" address: "f" device: "g" device_port: 5 } } })";
  const std::string assignment = R"(assignment { threads: 3 on_gpu: true trace: true
    wait_timeout_ms: 5000
    nccl { use: 2 least_version: 3 settings { key: "NCCL_A" value: "b" } passed_over: "c" }
    wiring )" + wiring;
  for (const std::string& body : std::vector<std::string>{
           "survey { epoch_key: 0xFEDCBA9876543210 }", "probe " + wiring,
           assignment + "bench { sizes: [1, 5000000000] iterations: 2 wire: 1 } }",
           assignment + R"(model { model: "a" revision: "b" fingerprint: 0xFEDCBA9876543210
             place: 2 plan_memory: [1, 2]
             shard { vocabulary { begin: 1 end: 2 }
                     layers { heads { begin: 3 end: 4 } kv_heads { begin: 5 end: 6 }
                              counted_kv_heads { begin: 7 end: 8 } experts { begin: 9 end: 10 } } }
             engine { max_model_len: 1 max_num_seqs: 2 max_num_batched_tokens: 3 cache_pages: 4
                        cache_dtype: 1 wire: 1 prefix_cache: true snapshots: 5 } } })",
           R"(step { number: 1 runs { slot: 2 tokens: [3, 4] position: 5 first_page: 6 pages: [7]
                     targets: [8] sample: true temperature: 0.5 top_k: 9 top_p: 0.25 min_p: 0.125
                     seed: 0xFEDCBA9876543210 repetition_penalty: 2 presence_penalty: 3
                     frequency_penalty: 4 min_length: 5 biased: true alternatives: 6 restore: 0
                     save: 7 uses { uses { token: 1 bias: 2 draws: 3 in_prompt: true stops: true } } }
                     runs { uses {} } passes: 2 })",
           R"(end_epoch { cause: "a" discard_weights: true })"}) {
    ExpectRoundTrip<v1::CoordinatorMessage>(body);
  }
}

TEST(Codec, RefusesMalformedMessages) {
  for (const char* text : {"", "step_result { tokens: [1] }", "step_trace { spans { kind: 4 } }",
                           "step_trace { sent: -1 }", R"(node_json: "[")", R"(node_json: "{}")",
                           R"(measurement_json: "{\"failure\": 1}")"}) {
    EXPECT_THROW(Decode(FromText<v1::WorkerMessage>(text)), Error) << text;
  }
  for (const char* text :
       {"", "step {}", "step { passes: 17 }", "probe {}",
        "probe { self: 2 graph: [2, 1] peers {} }", "probe { graph: [2, 1] peers { rank: 2 } }",
        "probe { graph: [2, 1] peers { rank: 1 transport: 4 } }", "probe { graph: [2, 1] }",
        "probe { graph: [2, 1] peers { rank: 0 } }", "probe { graph: [2, 1, 0] peers { rank: 1 } }",
        "assignment { wiring { graph: [0] } bench { wire: 2 } }",
        "assignment { wiring { graph: [0] } model { engine { cache_dtype: -1 } } }"}) {
    EXPECT_THAT([&] { Decode(FromText<v1::CoordinatorMessage>(text)); },
                FailsWith<Error>("malformed"))
        << text;
  }
}

TEST(SavedReport, OfFormatOneStillOpens) {
  const coordinator::FabricVerdict verdict(ReadReport(kSavedReport));
  EXPECT_EQ(verdict.topology.shape, coordinator::Topology::Shape::kRing);
  EXPECT_THAT(verdict.topology.order, testing::ElementsAre(1, 3, 0, 2));
  EXPECT_TRUE(verdict.findings.empty());

  json saved = ReadJsonObject(kSavedReport);
  saved.erase("note");
  const json written = ReportToJson(verdict.report).flatten();
  const json facts = saved.flatten();
  for (const auto& [path, value] : facts.items()) EXPECT_EQ(written.at(path), value) << path;
}

TEST(SavedReport, IsRefusedWithTheCauseIfDamaged) {
  const ScratchFolder folder;
  const std::filesystem::path path = folder.path() / "report.json";
  for (const auto& [where, value, cause] : std::vector<std::tuple<const char*, json, const char*>>{
           {"/format", 2, "its format is 2"},
           {"/transport", "pigeon", "unknown transport"},
           {"/nodes", json::array(), "it has 0 nodes"},
           {"/nodes/0/name", "", "no name"},
           {"/nodes/0/ports/0/mtu", "large", "must be number"},
           {"/probes/0", json::object(), "not found"},
           {"/probes/0/a", -1, "not there"},
           {"/probes/0/b", 4, "not there"},
           {"/probes/0/port_b", 4, "not there"}}) {
    json report = ReadJsonObject(kSavedReport);
    report[json::json_pointer(where)] = value;
    WriteFile(path, report.dump());
    EXPECT_THAT([&] { ReadReport(path); }, FailsWith("report.json", cause, "ringlet doctor"));
  }
}

}  // namespace
}  // namespace ringlet::proto
