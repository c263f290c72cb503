#include "coordinator/server/frontend/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "coordinator/server/frontend/cluster_metrics.h"
#include "coordinator/server/frontend/recent_rate.h"

namespace ringlet::coordinator {
namespace {

using Buckets = prometheus::Histogram::BucketBoundaries;

// The given steps in each of the decades from `first`, in thousandths so that the labels are short.
Buckets Decades(int64_t first_thousandths, int decades, std::initializer_list<double> steps) {
  Buckets buckets;
  for (int64_t decade = first_thousandths; decades > 0; decade *= 10, --decades) {
    for (const double step : steps) buckets.push_back(static_cast<double>(decade) * step / 1000);
  }
  return buckets;
}

}  // namespace

struct Metrics::Series {
  using Counter = prometheus::Counter;
  using Histogram = prometheus::Histogram;

  prometheus::Family<Counter>& Counters(const std::string& name, const char* help) {
    return prometheus::BuildCounter()
        .Name("ringlet:" + name)
        .Help(help)
        .Labels(labels)
        .Register(registry);
  }
  Histogram& Spread(const std::string& name, const char* help, const Buckets& buckets) {
    return prometheus::BuildHistogram()
        .Name("ringlet:" + name)
        .Help(help)
        .Labels(labels)
        .Register(registry)
        .Add({}, buckets);
  }
  Histogram& Seconds(const std::string& name, const char* help) {
    return Spread(name + "_seconds", help, Decades(1, 6, {1, 1.5, 2.5, 4, 6}));
  }
  Histogram& Tokens(const std::string& name, const char* help) {
    return Spread(name + "_tokens", help, Decades(1000, 7, {1, 2, 5}));
  }

  prometheus::Labels labels;
  prometheus::Registry registry{};
  RecentRate generation_rate{};

  Counter& prompt_tokens =
      Counters("prompt_tokens_total", "Prompt tokens, cached ones too.").Add({});
  Counter& generation_tokens = Counters("generation_tokens_total", "Generated tokens.").Add({});
  Counter& cache_queries =
      Counters("prefix_cache_queries_total", "Tokens looked for in the prefix cache.").Add({});
  Counter& cache_hits =
      Counters("prefix_cache_hits_total", "Tokens found in the prefix cache.").Add({});
  prometheus::Family<Counter>& successes = Counters("request_success_total", "Finished requests.");
  prometheus::Family<Counter>& failures =
      Counters("request_failure_total", "Requests that were refused or cut short.");

  Counter& drafts =
      Counters("spec_decode_num_drafts_total", "Times that a sequence was given drafts.").Add({});
  Counter& drafted = Counters("spec_decode_num_draft_tokens_total", "Drafted tokens.").Add({});
  Counter& accepted =
      Counters("spec_decode_num_accepted_tokens_total", "Draft tokens that were accepted.").Add({});
  prometheus::Family<Counter>& accepted_by_position = Counters(
      "spec_decode_num_accepted_tokens_per_pos_total", "The same, by their place in the draft.");
  Counter& AcceptedAt(int32_t position) {
    return accepted_by_position.Add({{"position", std::to_string(position)}});
  }

  Histogram& first_token = Seconds("time_to_first_token", "From arrival to the first token.");
  Histogram& between_tokens = Seconds("inter_token_latency", "From one token to the next.");
  Histogram& per_token =
      Seconds("request_time_per_output_token", "A request's mean time between tokens.");
  Histogram& end_to_end = Seconds("e2e_request_latency", "From arrival to the end.");
  Histogram& queue = Seconds("request_queue_time", "From arrival to the first step.");
  Histogram& prefill = Seconds("request_prefill_time", "From the first step to the first token.");
  Histogram& decode = Seconds("request_decode_time", "From the first token to the last.");
  Histogram& inference = Seconds("request_inference_time", "From the first step to the end.");
  Histogram& prompt_length = Tokens("request_prompt", "Tokens in a request's prompt.");
  Histogram& answer_length = Tokens("request_generation", "Tokens generated for a request.");
  Histogram& longest_choice =
      Tokens("request_max_num_generation", "Tokens in the longest choice for a prompt.");
};

Metrics::Metrics(const std::string& model_name)
    : series_(new Series{prometheus::Labels{{"model_name", model_name}}}) {
  // A series that first appears with its first event would hide that event from rate().
  for (const char* reason : {"stop", "length", "tool_calls"}) {
    series_->successes.Add({{"finished_reason", reason}});
  }
  series_->failures.Add({{"cause", kAbandoned}});
  for (const char* kind : kRejectionNames) series_->failures.Add({{"cause", kind}});
}

Metrics::~Metrics() = default;

void Metrics::OnStarted(RequestTimes& times, int64_t cached_tokens) {
  times.started = Clock::now();
  series_->queue.Observe(ToSeconds(times.started - times.arrived));
  series_->prompt_tokens.Increment(static_cast<double>(times.prompt_tokens));
  series_->cache_queries.Increment(static_cast<double>(times.prompt_tokens));
  series_->cache_hits.Increment(static_cast<double>(cached_tokens));
}

void Metrics::OnTokens(RequestTimes& times, int64_t count) {
  if (count == 0) return;
  const TimePoint now = Clock::now();
  if (times.generated_tokens == 0) {
    times.first_token = now;
    series_->first_token.Observe(ToSeconds(now - times.arrived));
    series_->prefill.Observe(ToSeconds(now - times.started));
  } else {
    series_->between_tokens.Observe(ToSeconds(now - times.last_token));
  }
  times.last_token = now;
  times.generated_tokens += count;
  series_->generation_tokens.Increment(static_cast<double>(count));
  series_->generation_rate.Add(now, count);
}

double Metrics::GeneratedTokensPerSecond() const {
  return series_->generation_rate.PerSecond(Clock::now());
}

void Metrics::OnAcceptance(const Acceptance& acceptance) {
  if (acceptance.drafted == 0) return;
  series_->drafts.Increment();
  series_->drafted.Increment(acceptance.drafted);
  series_->accepted.Increment(acceptance.accepted);
  for (int32_t position = 0; position < acceptance.accepted; ++position) {
    series_->AcceptedAt(position).Increment();
  }
}

void Metrics::OnSuccess(const RequestTimes& times, const char* reason) {
  series_->successes.Add({{"finished_reason", reason}}).Increment();
  series_->end_to_end.Observe(SecondsSince(times.arrived));
  series_->inference.Observe(SecondsSince(times.started));
  series_->prompt_length.Observe(static_cast<double>(times.prompt_tokens));
  series_->answer_length.Observe(static_cast<double>(times.generated_tokens));
  if (times.generated_tokens < 2) return;
  const double decoding = ToSeconds(times.last_token - times.first_token);
  series_->decode.Observe(decoding);
  series_->per_token.Observe(decoding / static_cast<double>(times.generated_tokens - 1));
}

void Metrics::OnLongestChoice(int64_t generated_tokens) {
  series_->longest_choice.Observe(static_cast<double>(generated_tokens));
}

void Metrics::OnFailure(const char* cause) {
  series_->failures.Add({{"cause", cause}}).Increment();
}

std::string Metrics::Scrape(const ClusterView& view, const SchedulerLoad& load, int world_size,
                            const MemoryBudget& memory) const {
  const int32_t positions = view.admitted ? view.admitted->plan.engine.speculation.max_drafts : 0;
  for (int32_t position = 0; position < positions; ++position) series_->AcceptedAt(position);
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(series_->registry.Collect()) +
         serializer.Serialize(ClusterMetrics(view, load, world_size, memory, series_->labels));
}

}  // namespace ringlet::coordinator
