#include "proto/codec.h"

#include <algorithm>

#include "core/error.h"
#include "core/overloaded.h"
#include "proto/fabric_json.h"

namespace ringlet::proto {
namespace {

[[noreturn]] void FailMalformed() {
  throw Error("A malformed message arrived. Run the same version of Ringlet on every node.");
}

template <class Enum>
Enum DecodeEnum(int32_t value, Enum last) {
  if (value < 0 || value > static_cast<int32_t>(last)) FailMalformed();
  return static_cast<Enum>(value);
}

template <class Repeated>
auto ToVector(const Repeated& values) {
  return std::vector(values.begin(), values.end());
}

template <class Axis>
void Put(Extent<Axis> extent, v1::Extent* out) {
  out->set_begin(extent.begin);
  out->set_end(extent.end);
}

template <class Axis>
Extent<Axis> Get(const v1::Extent& in) {
  return {in.begin(), in.end()};
}

void Put(const transport::Endpoint& endpoint, v1::Endpoint* out) {
  out->set_host(endpoint.tcp.host);
  out->set_port(endpoint.tcp.port);
  out->set_local_name(endpoint.local_name);
}

transport::Endpoint Get(const v1::Endpoint& in) {
  return {{in.host(), in.port()}, in.local_name()};
}

void Put(const Hello& hello, v1::WorkerMessage::Hello* out) {
  out->set_protocol(hello.protocol);
  out->set_host_name(hello.host_name);
  out->set_host_id(hello.host_id);
  out->set_pid(hello.pid);
  out->set_cores(hello.cores);
  out->set_memory_bytes(hello.memory_bytes);
  out->set_arithmetic(hello.arithmetic);
  out->set_threads(hello.threads);
  out->set_version(hello.version);
  if (hello.kept) {
    v1::WorkerMessage::Hello::KeptShard* kept = out->mutable_kept();
    kept->set_digest(hello.kept->digest);
    kept->set_bytes(hello.kept->bytes);
    kept->set_on_gpu(hello.kept->on_gpu);
    kept->mutable_plan_memory()->Assign(hello.kept->plan_memory.begin(),
                                        hello.kept->plan_memory.end());
  }
  if (!hello.gpu) return;
  v1::WorkerMessage::Hello::Gpu* gpu = out->mutable_gpu();
  gpu->set_name(hello.gpu->name);
  gpu->set_id(hello.gpu->id);
  gpu->set_arithmetic(hello.gpu->arithmetic);
  gpu->set_memory_bytes(hello.gpu->memory_bytes);
  gpu->set_required(hello.gpu->required);
  gpu->set_has_watchdog(hello.gpu->has_watchdog);
  gpu->set_pools_memory(hello.gpu->pools_memory);
}

Hello Get(const v1::WorkerMessage::Hello& in) {
  Hello hello{in.protocol(), in.host_name(),    in.host_id(),    in.pid(),
              in.cores(),    in.memory_bytes(), in.arithmetic(), in.threads()};
  const auto& gpu = in.gpu();
  if (in.has_gpu()) {
    hello.gpu = {gpu.name(),     gpu.id(),           gpu.arithmetic(),  gpu.memory_bytes(),
                 gpu.required(), gpu.has_watchdog(), gpu.pools_memory()};
  }
  hello.version = in.version();
  if (const auto& kept = in.kept(); in.has_kept())
    hello.kept = {kept.digest(), kept.bytes(), kept.on_gpu(), ToVector(kept.plan_memory())};
  return hello;
}

void Put(const StepResult& result, v1::WorkerMessage::StepResult* out) {
  out->set_number(result.number);
  for (const ScoredToken& token : result.tokens) {
    out->add_tokens(token.id);
    out->add_logprobs(token.logprob);
  }
  out->set_digest(result.digest);
  out->set_microseconds(static_cast<uint32_t>(result.took / std::chrono::microseconds(1)));
  for (const ScoredToken& token : result.top_logprobs) {
    out->add_top_tokens(token.id);
    out->add_top_logprobs(token.logprob);
  }
  for (const Acceptance& acceptance : result.acceptances) {
    v1::WorkerMessage::StepResult::Acceptance* to = out->add_acceptances();
    to->set_drafted(acceptance.drafted);
    to->set_accepted(acceptance.accepted);
  }
}

std::vector<ScoredToken> Zip(const google::protobuf::RepeatedField<int32_t>& ids,
                             const google::protobuf::RepeatedField<float>& logprobs) {
  if (ids.size() != logprobs.size()) FailMalformed();
  std::vector<ScoredToken> tokens(ids.size());
  for (int i = 0; i < ids.size(); ++i) tokens[i] = {ids[i], logprobs[i]};
  return tokens;
}

StepResult Get(const v1::WorkerMessage::StepResult& in) {
  StepResult result{.number = in.number(), .digest = in.digest()};
  result.took = std::chrono::microseconds(in.microseconds());
  result.tokens = Zip(in.tokens(), in.logprobs());
  result.top_logprobs = Zip(in.top_tokens(), in.top_logprobs());
  for (const auto& acceptance : in.acceptances())
    result.acceptances.push_back({acceptance.drafted(), acceptance.accepted()});
  return result;
}

int64_t NanosecondsOf(TimePoint time) {
  return std::chrono::nanoseconds(time.time_since_epoch()).count();
}

// A century is plenty, and leaves room to add and subtract.
TimePoint DecodeTime(int64_t nanoseconds) {
  if (nanoseconds < 0 || nanoseconds > int64_t{1} << 61) FailMalformed();
  return TimePoint(std::chrono::nanoseconds(nanoseconds));
}

void Put(const StepTrace& trace, v1::WorkerMessage::StepTrace* out) {
  out->set_rank(Index(trace.rank));
  out->set_host_name(trace.host_name);
  out->set_host_id(trace.host_id);
  out->set_sent(NanosecondsOf(trace.sent));
  out->set_step(trace.step);
  out->set_sequences(trace.sequences);
  out->set_tokens(trace.tokens);
  for (const Span& span : trace.spans) {
    v1::WorkerMessage::StepTrace::Span* to = out->add_spans();
    to->set_kind(static_cast<int32_t>(span.kind));
    to->set_name(span.name);
    to->set_start(NanosecondsOf(span.start));
    to->set_end(NanosecondsOf(span.end));
  }
}

StepTrace Get(const v1::WorkerMessage::StepTrace& in) {
  StepTrace trace{DecodeEnum(in.rank(), Rank{kMaxRanks - 1}),
                  in.host_name(),
                  in.host_id(),
                  DecodeTime(in.sent()),
                  in.step(),
                  in.sequences(),
                  in.tokens()};
  for (const auto& span : in.spans()) {
    trace.spans.push_back({DecodeEnum(span.kind(), Span::Kind::kWait), span.name(),
                           DecodeTime(span.start()), DecodeTime(span.end())});
  }
  return trace;
}

void Put(const model::Shard& shard, v1::Shard* out) {
  Put(shard.vocabulary, out->mutable_vocabulary());
  for (const model::LayerShard& layer : shard.layers) {
    v1::Shard::Layer* to = out->add_layers();
    Put(layer.heads, to->mutable_heads());
    Put(layer.kv_heads, to->mutable_kv_heads());
    Put(layer.counted_kv_heads, to->mutable_counted_kv_heads());
    for (const Extent<Channels>& channels : layer.experts) Put(channels, to->add_experts());
  }
}

model::Shard Get(const v1::Shard& in) {
  model::Shard shard{.vocabulary = Get<Vocabulary>(in.vocabulary())};
  for (const v1::Shard::Layer& from : in.layers()) {
    model::LayerShard layer{Get<QueryHeads>(from.heads()), Get<KvHeads>(from.kv_heads()),
                            Get<KvHeads>(from.counted_kv_heads())};
    for (const v1::Extent& channels : from.experts())
      layer.experts.push_back(Get<Channels>(channels));
    shard.layers.push_back(std::move(layer));
  }
  return shard;
}

void Put(const model::EngineConfig& engine, v1::EngineConfig* out) {
  out->set_max_model_len(engine.max_model_len);
  out->set_max_num_seqs(engine.max_num_seqs);
  out->set_max_num_batched_tokens(engine.max_num_batched_tokens);
  out->set_cache_pages(engine.cache_pages);
  out->set_cache_dtype(static_cast<int32_t>(engine.cache_dtype));
  out->set_wire(static_cast<int32_t>(engine.wire));
  out->set_trained_cache(engine.trained_cache);
  out->set_prefix_cache(engine.prefix_cache);
  out->set_snapshots(engine.snapshots);
  out->set_exact(engine.exact);
  out->set_draft_method(static_cast<int32_t>(engine.speculation.method));
  out->set_max_drafts(engine.speculation.max_drafts);
  out->set_shortest_match(engine.speculation.shortest_match);
  out->set_longest_match(engine.speculation.longest_match);
}

model::EngineConfig Get(const v1::EngineConfig& in) {
  return {in.max_model_len(),
          in.max_num_seqs(),
          in.max_num_batched_tokens(),
          in.cache_pages(),
          DecodeEnum(in.cache_dtype(), DType::kBf16),
          DecodeEnum(in.wire(), transport::Wire::kF32),
          in.trained_cache(),
          in.prefix_cache(),
          in.snapshots(),
          in.exact(),
          {DecodeEnum(in.draft_method(), Speculation::Method::kDspark), in.max_drafts(),
           in.shortest_match(), in.longest_match()}};
}

void Put(const transport::Wiring& wiring, v1::Wiring* out) {
  out->set_self(Index(wiring.self));
  for (int rank = 0; rank < wiring.graph.ranks(); ++rank) {
    uint64_t mask = 0;
    for (const Rank other : wiring.graph.Neighbours(Rank{rank}))
      mask |= uint64_t{1} << Index(other);
    out->add_graph(mask);
  }
  out->set_epoch_key(wiring.epoch_key);
  out->set_name(wiring.name);
  out->set_timeout_ms(wiring.timeout / std::chrono::milliseconds(1));
  out->set_crowded(wiring.crowded);
  if (wiring.traffic_class) out->set_traffic_class(*wiring.traffic_class);
  for (const transport::Wiring::Peer& peer : wiring.peers) {
    v1::Wiring::Peer* to = out->add_peers();
    to->set_rank(Index(peer.rank));
    to->set_transport(static_cast<int32_t>(peer.transport));
    to->set_dial(peer.dial);
    to->set_name(peer.name);
    Put(peer.endpoint, to->mutable_endpoint());
    for (const transport::Rail& rail : peer.rails) {
      v1::Wiring::Rail* added = to->add_rails();
      added->set_interface(rail.interface);
      added->set_address(rail.address);
      added->set_device(rail.device);
      added->set_device_port(rail.device_port);
    }
  }
}

// A schedule needs a way to every rank, and a link to each neighbour. They are sent in ring order.
bool IsComplete(const transport::Wiring& wiring) {
  std::vector<Rank> reached = {wiring.self};
  for (size_t next = 0; next < reached.size(); ++next) {
    for (const Rank rank : wiring.graph.Neighbours(reached[next])) {
      if (std::ranges::count(reached, rank) == 0) reached.push_back(rank);
    }
  }
  return std::ssize(reached) == wiring.graph.ranks() &&
         std::ranges::equal(wiring.peers, wiring.graph.Neighbours(wiring.self), {},
                            &transport::Wiring::Peer::rank);
}

transport::Wiring Get(const v1::Wiring& in) {
  if (in.graph_size() > kMaxRanks) FailMalformed();
  const Rank last{in.graph_size() - 1};
  transport::Wiring wiring{DecodeEnum(in.self(), last),
                           in.name(),
                           transport::LinkGraph(in.graph_size()),
                           in.epoch_key(),
                           {},
                           std::chrono::milliseconds(in.timeout_ms()),
                           in.crowded()};
  if (in.has_traffic_class()) wiring.traffic_class = in.traffic_class();
  for (int a = 0; a < in.graph_size(); ++a) {
    for (int b = 0; b < a; ++b) {
      if ((in.graph(a) >> b & 1) != 0) wiring.graph.Join(Rank{a}, Rank{b});
    }
  }
  for (const v1::Wiring::Peer& peer : in.peers()) {
    wiring.peers.push_back({DecodeEnum(peer.rank(), last), peer.name(),
                            DecodeEnum(peer.transport(), transport::Transport::kTcp), peer.dial(),
                            Get(peer.endpoint())});
    for (const v1::Wiring::Rail& rail : peer.rails()) {
      wiring.peers.back().rails.push_back(
          {rail.interface(), rail.address(), rail.device(), rail.device_port()});
    }
  }
  if (!IsComplete(wiring)) FailMalformed();
  return wiring;
}

void Put(const Assignment& assignment, v1::CoordinatorMessage::Assignment* out) {
  Put(assignment.wiring, out->mutable_wiring());
  out->set_threads(assignment.threads);
  out->set_on_gpu(assignment.on_gpu);
  out->set_trace(assignment.trace);
  out->set_stall_timeout_ms(assignment.stall_timeout / std::chrono::milliseconds(1));
  out->set_wait_timeout_ms(assignment.wait_timeout / std::chrono::milliseconds(1));
  v1::CoordinatorMessage::NcclOrder* nccl = out->mutable_nccl();
  nccl->set_use(static_cast<int32_t>(assignment.nccl.use));
  nccl->set_least_version(assignment.nccl.least_version);
  for (const auto& [name, value] : assignment.nccl.settings)
    (*nccl->mutable_settings())[name] = value;
  nccl->set_passed_over(assignment.nccl.passed_over);
  if (const auto* work = std::get_if<ModelWork>(&assignment.work)) {
    v1::CoordinatorMessage::ModelWork* to = out->mutable_model();
    to->set_model(work->model.name);
    to->set_revision(work->model.revision);
    to->set_fingerprint(work->model.fingerprint);
    to->set_variant(work->model.variant);
    to->mutable_engram_paths()->Assign(work->model.engram_paths.begin(),
                                       work->model.engram_paths.end());
    to->mutable_token_map()->Assign(work->model.token_map.begin(), work->model.token_map.end());
    Put(work->shard, to->mutable_shard());
    Put(work->engine, to->mutable_engine());
    to->set_place(Index(work->place));
    to->mutable_plan_memory()->Assign(work->plan_memory.begin(), work->plan_memory.end());
  } else {
    const auto& bench = std::get<CollectiveBench>(assignment.work);
    out->mutable_bench()->mutable_sizes()->Assign(bench.sizes.begin(), bench.sizes.end());
    out->mutable_bench()->set_iterations(bench.iterations);
    out->mutable_bench()->set_wire(static_cast<int32_t>(bench.wire));
  }
}

Assignment Get(const v1::CoordinatorMessage::Assignment& in) {
  Assignment assignment{Get(in.wiring()), in.threads()};
  assignment.on_gpu = in.on_gpu();
  assignment.trace = in.trace();
  assignment.stall_timeout = std::chrono::milliseconds(in.stall_timeout_ms());
  assignment.wait_timeout = std::chrono::milliseconds(in.wait_timeout_ms());
  assignment.nccl = {DecodeEnum(in.nccl().use(), NcclOrder::Use::kRequired),
                     in.nccl().least_version(),
                     {},
                     in.nccl().passed_over()};
  for (const auto& [name, value] : in.nccl().settings()) {
    // Other variables could make a worker run anything.
    if (!name.starts_with("NCCL_")) FailMalformed();
    assignment.nccl.settings[name] = value;
  }
  if (in.has_model()) {
    const v1::CoordinatorMessage::ModelWork& work = in.model();
    assignment.work =
        ModelWork{ModelSource{work.model(),
                              work.revision(),
                              work.fingerprint(),
                              work.variant(),
                              {work.engram_paths().begin(), work.engram_paths().end()},
                              ToVector(work.token_map())},
                  Get(work.shard()), Get(work.engine()),
                  DecodeEnum(work.place(), Rank{assignment.wiring.graph.ranks() - 1}),
                  ToVector(work.plan_memory())};
  } else {
    assignment.work = CollectiveBench{ToVector(in.bench().sizes()), in.bench().iterations(),
                                      DecodeEnum(in.bench().wire(), transport::Wire::kF32)};
  }
  return assignment;
}

void Put(const Heartbeat& beat, v1::WorkerMessage::Heartbeat* out) {
  out->set_peak_resident_bytes(beat.peak_resident_bytes);
  out->set_loaded(beat.loaded);
  out->set_resident_bytes(beat.resident_bytes);
  out->set_compute_seconds(beat.compute_seconds);
  out->set_wait_seconds(beat.wait_seconds);
  for (const LinkTotals& link : beat.links) {
    v1::WorkerMessage::Heartbeat::Link* to = out->add_links();
    to->set_peer(Index(link.peer));
    to->set_sent_bytes(link.sent_bytes);
    to->set_errors(link.errors);
  }
  const auto& [token_counts, imbalance] = beat.experts;
  out->mutable_expert_token_counts()->Assign(token_counts.begin(), token_counts.end());
  out->mutable_expert_imbalance()->Assign(imbalance.begin(), imbalance.end());
  out->set_progress(beat.activity.progress);
  out->set_stepping(beat.activity.stepping);
  if (beat.activity.awaited) out->set_awaited(Index(*beat.activity.awaited));
  out->set_exchange(beat.activity.exchange);
}

Heartbeat Get(const v1::WorkerMessage::Heartbeat& in) {
  Heartbeat beat{in.peak_resident_bytes(), in.loaded(), in.resident_bytes(), in.compute_seconds(),
                 in.wait_seconds()};
  for (const auto& link : in.links()) {
    beat.links.push_back({Rank{link.peer()}, link.sent_bytes(), link.errors()});
  }
  beat.experts.token_counts = ToVector(in.expert_token_counts());
  beat.experts.imbalance = ToVector(in.expert_imbalance());
  beat.activity = {.progress = in.progress(), .stepping = in.stepping(), .exchange = in.exchange()};
  if (in.has_awaited()) beat.activity.awaited = DecodeEnum(in.awaited(), Rank{kMaxRanks - 1});
  return beat;
}

void Put(const Ready& ready, v1::WorkerMessage::Ready* out) {
  out->set_uses_nccl(ready.uses_nccl);
  out->set_nccl_passed_over(ready.nccl_passed_over);
  out->set_shard_digest(ready.shard_digest);
  for (const CollectiveTiming& timing : ready.timings) {
    v1::WorkerMessage::Ready::Timing* to = out->add_timings();
    to->set_bytes(timing.bytes);
    to->set_median_seconds(timing.median_seconds);
    to->set_p99_seconds(timing.p99_seconds);
  }
}

Ready Get(const v1::WorkerMessage::Ready& in) {
  Ready ready{{}, in.uses_nccl(), in.nccl_passed_over(), in.shard_digest()};
  for (const auto& timing : in.timings()) {
    ready.timings.push_back({timing.bytes(), timing.median_seconds(), timing.p99_seconds()});
  }
  return ready;
}

using Penalties = std::vector<std::pair<int32_t, PenaltyState>>;

void Put(const Penalties& penalties, v1::Step::Penalties* out) {
  for (const auto& [token, use] : penalties) {
    v1::Step::Penalties::Use* to = out->add_penalties();
    to->set_token(token);
    to->set_bias(use.bias);
    to->set_output_count(use.output_count);
    to->set_in_prompt(use.in_prompt);
    to->set_stops(use.stops);
  }
}

Penalties Get(const v1::Step::Penalties& in) {
  Penalties penalties;
  for (const v1::Step::Penalties::Use& use : in.penalties()) {
    penalties.push_back(
        {use.token(),
         {use.bias(), static_cast<uint16_t>(use.output_count()), use.in_prompt(), use.stops()}});
  }
  return penalties;
}

void Put(const Step& step, v1::Step* out) {
  out->set_number(step.number);
  out->set_passes(step.passes);
  for (const Step::Run& run : step.runs) {
    v1::Step::Run* to = out->add_runs();
    to->set_slot(run.slot);
    to->mutable_tokens()->Assign(run.tokens.begin(), run.tokens.end());
    to->set_position(run.position);
    to->set_first_page(run.first_page);
    to->mutable_pages()->Assign(run.pages.begin(), run.pages.end());
    to->mutable_targets()->Assign(run.targets.begin(), run.targets.end());
    to->set_sample(run.sample);
    to->set_temperature(run.sampling.temperature);
    to->set_top_k(run.sampling.top_k);
    to->set_top_p(run.sampling.top_p);
    to->set_min_p(run.sampling.min_p);
    to->set_seed(run.sampling.seed);
    to->set_silent_after(run.silent_after);
    to->set_repetition_penalty(run.sampling.repetition_penalty);
    to->set_presence_penalty(run.sampling.presence_penalty);
    to->set_frequency_penalty(run.sampling.frequency_penalty);
    to->set_min_length(run.sampling.min_length);
    to->set_biased(run.sampling.biased);
    to->set_top_logprobs(run.top_logprobs);
    if (run.penalties) Put(*run.penalties, to->mutable_penalties());
    if (run.restore) to->set_restore(*run.restore);
    if (run.save) to->set_save(*run.save);
    to->set_max_drafts(run.max_drafts);
  }
}

Step Get(const v1::Step& in) {
  Step step{.number = in.number()};
  for (const v1::Step::Run& run : in.runs()) {
    step.runs.push_back({run.slot(),
                         ToVector(run.tokens()),
                         run.position(),
                         run.first_page(),
                         ToVector(run.pages()),
                         ToVector(run.targets()),
                         run.sample(),
                         {run.temperature(), run.top_k(), run.top_p(), run.min_p(), run.seed(),
                          run.repetition_penalty(), run.presence_penalty(), run.frequency_penalty(),
                          run.min_length(), run.biased()},
                         run.silent_after(),
                         run.top_logprobs()});
    if (run.has_penalties()) step.runs.back().penalties = Get(run.penalties());
    if (run.has_restore()) step.runs.back().restore = run.restore();
    if (run.has_save()) step.runs.back().save = run.save();
    step.runs.back().max_drafts = run.max_drafts();
  }
  step.passes = in.passes();
  if (step.passes < 1 || step.passes > kMaxPasses) FailMalformed();
  return step;
}

}  // namespace

v1::WorkerMessage Encode(const WorkerMessage& message) {
  v1::WorkerMessage out;
  out.set_epoch(message.epoch);
  std::visit(Overloaded{[&](const Hello& hello) { Put(hello, out.mutable_hello()); },
                        [&](const Heartbeat& beat) { Put(beat, out.mutable_heartbeat()); },
                        [&](const transport::Node& node) { out.set_node_json(FormatNode(node)); },
                        [&](const transport::Measurement& measured) {
                          out.set_measurement_json(FormatMeasurement(measured));
                        },
                        [&](const Ready& ready) { Put(ready, out.mutable_ready()); },
                        [&](const StepResult& result) { Put(result, out.mutable_step_result()); },
                        [&](const StepTrace& trace) { Put(trace, out.mutable_step_trace()); },
                        [&](const Failed& failed) {
                          out.mutable_failed()->set_cause(failed.cause);
                          out.mutable_failed()->set_permanent(failed.permanent);
                        }},
             message.body);
  return out;
}

WorkerMessage Decode(const v1::WorkerMessage& encoded) {
  const Epoch epoch = encoded.epoch();
  if (encoded.has_hello()) return {epoch, Get(encoded.hello())};
  if (encoded.has_heartbeat()) return {epoch, Get(encoded.heartbeat())};
  if (encoded.has_node_json()) return {epoch, ParseNode(encoded.node_json())};
  if (encoded.has_measurement_json()) return {epoch, ParseMeasurement(encoded.measurement_json())};
  if (encoded.has_ready()) return {epoch, Get(encoded.ready())};
  if (encoded.has_step_result()) return {epoch, Get(encoded.step_result())};
  if (encoded.has_step_trace()) return {epoch, Get(encoded.step_trace())};
  if (!encoded.has_failed()) FailMalformed();
  return {epoch, Failed{encoded.failed().cause(), encoded.failed().permanent()}};
}

v1::CoordinatorMessage Encode(const CoordinatorMessage& message) {
  v1::CoordinatorMessage out;
  out.set_epoch(message.epoch);
  std::visit(Overloaded{[&](const Survey& survey) {
                          out.mutable_survey()->set_epoch_key(survey.epoch_key);
                        },
                        [&](const ProbeOrder& order) { Put(order.wiring, out.mutable_probe()); },
                        [&](const Assignment& work) { Put(work, out.mutable_assignment()); },
                        [&](const Step& step) { Put(step, out.mutable_step()); },
                        [&](const EndEpoch& end) {
                          out.mutable_end_epoch()->set_cause(end.cause);
                          out.mutable_end_epoch()->set_discard_weights(end.discard_weights);
                        }},
             message.body);
  return out;
}

CoordinatorMessage Decode(const v1::CoordinatorMessage& encoded) {
  if (encoded.has_survey()) return {encoded.epoch(), Survey{encoded.survey().epoch_key()}};
  if (encoded.has_probe()) return {encoded.epoch(), ProbeOrder{Get(encoded.probe())}};
  if (encoded.has_assignment()) return {encoded.epoch(), Get(encoded.assignment())};
  if (encoded.has_step()) return {encoded.epoch(), Get(encoded.step())};
  if (!encoded.has_end_epoch()) FailMalformed();
  return {encoded.epoch(),
          EndEpoch{encoded.end_epoch().cause(), encoded.end_epoch().discard_weights()}};
}

}  // namespace ringlet::proto
