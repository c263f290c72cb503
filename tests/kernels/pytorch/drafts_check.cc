// The checks of drafting, and of Engram's addresses.
#include "core/tiles.h"
#include "tests/kernels/pytorch/torch_case.h"

namespace ringlet::kernels {

void CheckLookUpDrafts(TorchCase& c) {
  Backend& backend = c.backend;
  const DeviceSpan<TokenRow> rows = c.Span<TokenRow>("rows");
  const int64_t most = std::ssize(c.Host<int32_t>("drafts"));
  const Sequences sequences{c.Span<int32_t>("last"),
                            backend.Store<int32_t>(std::vector{static_cast<int32_t>(rows.size)}),
                            Shaped(backend.Store<int32_t>(std::vector{2, 0}), 1, 2),
                            Shaped(backend.Allocate<int32_t>(most), 1, most)};
  const NgramLookup lookup{Shaped(backend.Allocate<int32_t>(3 * kPageTokens), 3, kPageTokens), 1,
                           3};
  backend.RecordTokens(lookup, rows, sequences.pages);
  backend.LookUpDrafts(lookup, backend.Allocate<int32_t>(1), sequences);
  c.ExpectSame("drafts", c.Fetch(sequences.drafts.Flat()));
}

void CheckKeepConfident(TorchCase& c) {
  std::vector<ScoredToken> tokens;
  for (const int32_t id : c.Host<int32_t>("tokens")) tokens.push_back({id});
  const Matrix<int32_t> drafts = c.Rows<int32_t>("drafts");
  c.backend.Zero(drafts.Flat());
  const Matrix<float> confidences = c.OutputFor("confidences");
  c.backend.KeepConfident(
      {c.Span<int32_t>("slots"), c.backend.Store<ScoredToken>(tokens), c.Rows("hidden"),
       c.Rows("previous"), c.Span("projection"), c.Span("least_chance").data},
      confidences.Flat(), {.drafts = drafts});
  c.ExpectNear("confidences", confidences);
  c.ExpectSame("drafts", c.Fetch(drafts.Flat()));
}

void CheckFollowRows(TorchCase& c) {
  std::vector<ScoredToken> chosen;
  for (const int32_t id : c.Host<int32_t>("chosen")) chosen.push_back({id});
  const DeviceSpan<TokenRow> rows = c.Span<TokenRow>("rows");
  const DeviceSpan<TokenRow> y = c.backend.Allocate<TokenRow>(rows.size);
  c.backend.FollowRows(rows, {c.Span<int32_t>("next"), c.backend.Store<ScoredToken>(chosen)}, y);
  c.ExpectSame("y", c.Fetch(y));
}

void CheckKeepLastRows(TorchCase& c) {
  const Matrix<float> kept = c.Rows("before");
  c.backend.KeepLastRows(c.Rows("x"), c.Span<TokenRow>("rows"), c.Span<int32_t>("lengths"), kept);
  c.ExpectSame("kept", c.Fetch(kept.Flat()));
}

void CheckAddressEngram(TorchCase& c) {
  Backend& backend = c.backend;
  const EngramHash hash{c.Span<int32_t>("token_map"), static_cast<int32_t>(c.Int("pad_token")),
                        c.Span<int64_t>("multipliers"), c.Span<SubTable>("sub_tables"),
                        Shaped(backend.Allocate<int32_t>(2 * 8), 2, 8)};
  const DeviceSpan<TokenRow> rows = c.Span<TokenRow>("rows");
  const Matrix<int64_t> addresses = Shaped(backend.Allocate<int64_t>(2 * rows.size), rows.size, 2);
  const DeviceSpan<int64_t> count = backend.Allocate<int64_t>(1);
  const int64_t cut = c.Int("cut");
  backend.AddressEngram(hash, rows.First(cut), addresses.data, count.data);
  backend.AddressEngram(hash, rows.Slice(cut, rows.size - cut), addresses.Row(cut), count.data);
  c.ExpectSame("addresses", c.Fetch(addresses.Flat()));
  c.Expect(c.Fetch(count)[0] == 2 * (rows.size - cut), "the count differs");
}

}  // namespace ringlet::kernels
