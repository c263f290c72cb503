#include <gmock/gmock.h>

#include "tests/worker/tiny_model.h"

namespace ringlet::worker {
namespace {

uint64_t HashOf(std::span<const int32_t> tokens) {
  uint64_t hash = 0;
  for (const int32_t token : tokens) hash = Mix(hash, token);
  return hash;
}

// A recurrent state, which no later row can overwrite: a hash of the sequence so far. It is a
// drafter only so as to be given batches and drafts. Its guesses are `script`.
class Recurrence final : public Drafter {
 public:
  void Propose(std::span<Draft> drafts) override {
    for (Draft& draft : drafts) {
      for (const int32_t token : script) draft.tokens[draft.count++] = token;
    }
  }

  // As a kernel would, it keeps the state after each row, since any of them may be the last.
  void Conclude(const Batch& batch) override {
    for (int64_t i = 0; i + 1 < batch.offsets.size; ++i) {
      const int32_t slot = batch.rows[batch.offsets[i]].slot;
      after_row_[slot] = {state[slot]};
      for (int32_t row = batch.offsets[i]; row < batch.offsets[i + 1]; ++row) {
        after_row_[slot].push_back(Mix(after_row_[slot].back(), batch.rows[row].token));
      }
    }
  }

  void Reset(int64_t slot) override { state[slot] = 0; }
  void Copy(int64_t from, int64_t to) override { state[to] = state[from]; }
  void Commit(int64_t slot, int64_t tokens) override { state[slot] = after_row_[slot].at(tokens); }

  std::vector<int32_t> script;
  std::map<int64_t, uint64_t> state;

 private:
  std::map<int64_t, std::vector<uint64_t>> after_row_;
};

TEST(SequenceState, ARecurrentOneFollowsChunksDraftsSnapshotsAndReuse) {
  TinyModel model(model::SynthPreset("tiny-moe"));
  const std::vector<int32_t> prompt = Chunk(0, 0, 9).tokens;
  Tokens answer =
      model.Run({{1, {Chunk(0, 0, 9)}}, {2, {Continue(0)}}, {3, {Continue(0)}}, {4, {Continue(0)}}},
                model.Split(1));
  answer.erase(answer.begin(), answer.begin() + 8);  // The prompt's scores.

  model.engine.snapshots = 1;
  model.engine.speculation = {Speculation::Method::kNgram, 4};
  Recurrence* recurrence = nullptr;
  model.make_drafter = [&] {
    auto made = std::make_unique<Recurrence>();
    recurrence = made.get();
    return made;
  };
  model.Serve(model.Split(1), MakeCpuBackend, [&](ModelRunner& runner, kernels::Backend&, int) {
    Step::Run first = Chunk(0, 0, 4);
    first.save = 0;
    runner.Run({1, {Chunk(1, 0, 6), first}});
    runner.Run({2, {Chunk(0, 4, 9)}});
    EXPECT_EQ(recurrence->state[0], HashOf(prompt));
    EXPECT_EQ(recurrence->state[1], HashOf(Chunk(1, 0, 6).tokens));

    Step::Run drafted = Continue(0);
    drafted.max_drafts = 4;
    recurrence->script = {answer[1].id, answer[2].id, (answer[3].id + 1) % 1031, 0};
    ASSERT_THAT(runner.Run({3, {drafted}}).acceptances, testing::ElementsAre(Acceptance{4, 2}));
    std::vector<int32_t> accepted = prompt;
    accepted.insert(accepted.end(), {answer[0].id, answer[1].id, answer[2].id});
    EXPECT_EQ(recurrence->state[0], HashOf(accepted));

    Step::Run resumed = Chunk(0, 4, 9);
    resumed.slot = 2;
    resumed.restore = 0;
    runner.Run({4, {resumed, Chunk(1, 0, 2)}});
    EXPECT_EQ(recurrence->state[2], HashOf(prompt));
    EXPECT_EQ(recurrence->state[1], HashOf(Chunk(1, 0, 2).tokens));
  });
}

}  // namespace
}  // namespace ringlet::worker
