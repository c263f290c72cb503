#include "model/engram/hashing.h"

#include <limits>
#include <numeric>
#include <string_view>

#include "core/error.h"
#include "model/engram/numpy_random.h"

namespace ringlet::model {
namespace {

constexpr int64_t kSeedPerLayer = 10007;

void Require(std::string_view what, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most) {
    throw InputError("{} is {}, and must be from {} to {}. Correct config.json.", what, value,
                     least, most);
  }
}

bool IsPrime(int64_t number) {
  for (int64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return number >= 2;
}

}  // namespace

int64_t EngramHashing::rows() const { return std::reduce(primes.begin(), primes.end()); }

void EngramHashing::RowsOf(std::span<const int32_t> history, std::span<int64_t> rows) const {
  RINGLET_CHECK(history.size() == multipliers.size() && rows.size() == primes.size());
  int64_t hash = history[0] * multipliers[0];
  int64_t first_row = 0;
  size_t part = 0;
  for (size_t back = 1; back < history.size(); ++back) {
    hash ^= history[back] * multipliers[back];
    for (int64_t head = 0; head < heads; ++head, ++part) {
      rows[part] = first_row + hash % primes[part];
      first_row += primes[part];
    }
  }
}

std::vector<EngramHashing> DeriveEngramHashing(std::span<const int64_t> layers,
                                               int64_t first_prime_from, int64_t heads,
                                               int64_t max_ngram, int64_t mapped_vocabulary) {
  // The upper limits keep the search for primes short, and the random numbers within NumPy's 64
  // bits.
  Require("The length of engram_layer_ids", std::ssize(layers), 0, 64);
  Require("engram_vocab_size", first_prime_from, 1, int64_t{1} << 32);
  Require("engram_n_heads", heads, 1, 64);
  Require("engram_max_ngram_size", max_ngram, 2, 16);
  Require("engram_compressed_vocab_size", mapped_vocabulary, 1, 1 << 24);
  // No token times its multiplier overflows.
  const int64_t bound = std::numeric_limits<int64_t>::max() / mapped_vocabulary / 2;

  std::vector<EngramHashing> tables;
  int64_t candidate = first_prime_from;
  for (const int64_t layer : layers) {
    Require("An item of engram_layer_ids", layer, 0, 1 << 16);
    EngramHashing& table = tables.emplace_back(EngramHashing{.heads = heads});
    for (; std::ssize(table.primes) < heads * (max_ngram - 1); ++candidate) {
      if (IsPrime(candidate)) table.primes.push_back(candidate);
    }
    NumpyRandom random(kSeedPerLayer * layer);
    table.multipliers.resize(max_ngram);
    for (int64_t& multiplier : table.multipliers) multiplier = 2 * random.Below(bound) + 1;
  }
  return tables;
}

}  // namespace ringlet::model
