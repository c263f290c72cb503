#include <unistd.h>

#include <deque>
#include <map>
#include <thread>

#include <fmt/format.h>

#include "cli/client.h"
#include "cli/json_output.h"
#include "cli/output.h"
#include "cli/table.h"
#include "cli/terminal/text_layout.h"
#include "core/clock.h"
#include "core/error.h"
#include "core/units.h"

namespace ringlet::cli {
namespace {

using Worker = v1::StatusResponse::Worker;

// Not protobuf's own JSON, which would put 64-bit numbers in quotes.
Json StatusJson(const v1::StatusResponse& status) {
  Json workers = Json::array();
  for (const Worker& worker : status.workers()) {
    Json links = Json::array();
    for (const auto& link : worker.links()) {
      links.push_back({{"peer", link.peer()},
                       {"transport", link.transport()},
                       {"fallback_reason", link.fallback_reason()},
                       {"sent_bytes", link.sent_bytes()},
                       {"errors", link.errors()}});
    }
    workers.push_back({{"rank", worker.has_rank() ? Json(worker.rank()) : Json()},
                       {"host", worker.host()},
                       {"pid", worker.pid()},
                       {"device", worker.device()},
                       {"gpu", worker.gpu()},
                       {"threads", worker.threads()},
                       {"weight_bytes", worker.weight_bytes()},
                       {"planned_peak_bytes", worker.planned_peak_bytes()},
                       {"peak_resident_bytes", worker.peak_resident_bytes()},
                       {"loaded", worker.loaded()},
                       {"resident_bytes", worker.resident_bytes()},
                       {"compute_seconds", worker.compute_seconds()},
                       {"wait_seconds", worker.wait_seconds()},
                       {"links", std::move(links)}});
  }
  return {{"model", status.model()},
          {"state", status.state()},
          {"reason", status.reason()},
          {"epoch", status.epoch()},
          {"world_size", status.world_size()},
          {"workers", std::move(workers)},
          {"max_model_len", status.max_model_len()},
          {"running_requests", status.running_requests()},
          {"waiting_requests", status.waiting_requests()},
          {"cache_pages", status.cache_pages()},
          {"free_cache_pages", status.free_cache_pages()},
          {"collective", status.collective()},
          {"collective_fallback_reason", status.collective_fallback_reason()},
          {"findings", status.findings()},
          {"generated_tokens_per_second", status.generated_tokens_per_second()}};
}

int64_t RingSize(const v1::StatusResponse& status) {
  return std::ranges::count_if(status.workers(), &Worker::has_rank);
}

template <class... Args>
void PrintWrapped(fmt::format_string<Args...> format, Args&&... args) {
  fmt::print("{}", Wrap(fmt::format(format, std::forward<Args>(args)...), "", "  "));
}

// The hosts' names get the room that the other columns leave.
std::string FormatWorkers(const v1::StatusResponse& status) {
  constexpr size_t kHost = 1, kNarrowestHost = 5;
  const bool loading = status.state() == "loading";
  std::vector<TableRow> rows = {
      {"rank", "host", "pid", "device", "weights", "resident", loading ? "loaded" : "planned"}};
  for (const Worker& worker : status.workers()) {
    const bool counts_threads = worker.threads() > 0 && worker.gpu().empty();
    rows.push_back(
        {worker.has_rank() ? std::to_string(worker.rank()) : "-", "", std::to_string(worker.pid()),
         Elide(worker.device(), 16) + (counts_threads ? fmt::format(" x{}", worker.threads()) : ""),
         FormatBytes(worker.weight_bytes()), FormatBytes(worker.peak_resident_bytes()),
         loading ? fmt::format("{:.0f}%", 100 * worker.loaded())
                 : FormatBytes(worker.planned_peak_bytes())});
  }
  const size_t others = TableWidth(rows) - rows.front()[kHost].size();
  const size_t room = std::max(kColumns, others + kNarrowestHost) - others;
  for (int i = 0; i < status.workers_size(); ++i)
    rows[i + 1][kHost] = Elide(status.workers(i).host(), room);
  return FormatTable(rows);
}

void PrintLinks(const v1::StatusResponse& status) {
  std::map<std::string, std::vector<std::string>> pairs;  // By transport.
  std::vector<std::string> fallbacks;
  for (const Worker& worker : status.workers()) {
    for (const auto& link : worker.links()) {
      if (link.peer() < worker.rank()) continue;
      pairs[link.transport()].push_back(fmt::format("{}-{}", worker.rank(), link.peer()));
      if (link.fallback_reason().empty()) continue;
      fallbacks.push_back(fmt::format("Ranks {} and {} fell back to {}. {}", worker.rank(),
                                      link.peer(), link.transport(), link.fallback_reason()));
    }
  }
  const int64_t ranks = RingSize(status);
  for (const auto& [transport, some] : pairs) {
    if (ranks > 2 && std::ssize(some) == ranks * (ranks - 1) / 2) {
      PrintWrapped("Links over {}: every rank to every other.", transport);
    } else {
      PrintWrapped("Links over {}: {}.", transport, fmt::join(some, ", "));
    }
  }
  for (const std::string& fallback : fallbacks) PrintWrapped("{}", fallback);
}

void Print(const v1::StatusResponse& status) {
  PrintWrapped("{}: {}, epoch {}. {}", Elide(status.model(), 56), status.state(), status.epoch(),
               status.reason());
  if (const int64_t size = RingSize(status); size > 0 && size < status.world_size()) {
    PrintWrapped("The ring has {} of {} ranks, and will grow when another worker can join it.",
                 size, status.world_size());
  }
  if (status.workers_size() > 0) fmt::print("{}", FormatWorkers(status));
  PrintLinks(status);
  if (status.collective() == "nccl") fmt::print("NCCL carries the all-reduces.\n");
  if (!status.collective_fallback_reason().empty())
    PrintWrapped("NCCL was passed over. {}", status.collective_fallback_reason());
  for (const std::string& finding : status.findings()) PrintWrapped("{}", finding);
  PrintWrapped("Requests: {} running, {} waiting. KV cache: {} of {} pages free.",
               status.running_requests(), status.waiting_requests(), status.free_cache_pages(),
               status.cache_pages());
  fmt::print("Generation: {:.1f} tokens/s over the last 5 s.\n",
             status.generated_tokens_per_second());
}

struct Sample {
  TimePoint taken;
  v1::StatusResponse status;
};

int64_t SentBytes(const Worker& worker) {
  int64_t bytes = 0;
  for (const auto& link : worker.links()) bytes += link.sent_bytes();
  return bytes;
}

// The rank that computes the most and waits the least is the one that holds up the others.
void PrintActivity(const Sample& from, const Sample& to) {
  if (from.status.epoch() != to.status.epoch() || from.status.state() != "serving" ||
      to.status.state() != "serving" || from.taken == to.taken) {
    return;
  }
  const double seconds = ToSeconds(to.taken - from.taken);
  const auto share = [&](double part) {
    return fmt::format("{:.0f}%", std::min(100 * part / seconds, 100.0));
  };
  std::vector<TableRow> rows = {{"rank", "computing", "waiting for peers", "sending"}};
  for (int rank = 0; rank < RingSize(to.status); ++rank) {
    const Worker& before = from.status.workers(rank);
    const Worker& now = to.status.workers(rank);
    const auto sent = static_cast<double>(SentBytes(now) - SentBytes(before));
    rows.push_back({std::to_string(rank), share(now.compute_seconds() - before.compute_seconds()),
                    share(now.wait_seconds() - before.wait_seconds()),
                    FormatBytes(static_cast<int64_t>(sent / seconds)) + "/s"});
  }
  fmt::print("{}", FormatTable(rows));
}

// Until the user ends it. It outlasts a coordinator's restart.
[[noreturn]] void Watch(const ClientArguments& arguments) {
  // Workers report once a second, so a shorter span would flicker.
  constexpr size_t kSamples = 6;
  const char* new_page = isatty(STDOUT_FILENO) != 0 ? "\x1b[H\x1b[2J" : "\n";
  std::deque<Sample> samples = {{Clock::now(), RequestStatus(arguments.contact())}};
  for (;;) {
    if (!samples.empty() && arguments.json) {
      PrintJson(StatusJson(samples.back().status));
    } else if (!samples.empty()) {
      fmt::print("{}", new_page);
      Print(samples.back().status);
      PrintActivity(samples.front(), samples.back());
    }
    FlushOutput();
    std::this_thread::sleep_for(std::chrono::seconds(1));
    if (samples.size() == kSamples) samples.pop_front();
    try {
      v1::StatusResponse status = RequestStatus(arguments.contact());
      samples.push_back({Clock::now(), std::move(status)});
    } catch (const Error& error) {
      samples.clear();
      fmt::print(stderr, "{}", Wrap(error.what()));
    }
  }
}

}  // namespace

int Status(const ClientArguments& arguments, bool watch) {
  if (watch) Watch(arguments);
  const v1::StatusResponse status = RequestStatus(arguments.contact());
  arguments.json ? PrintJson(StatusJson(status)) : Print(status);
  return 0;
}

}  // namespace ringlet::cli
