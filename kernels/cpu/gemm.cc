#include <array>
#include <atomic>
#include <utility>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/general_gemm.h"
#include "kernels/cpu/weights.h"

namespace ringlet::kernels {
namespace {

// A block's rows stay in the second-level cache while the weights stream past them.
constexpr int64_t kCachedRowBytes = 192 * kKiB;
// The same once they are rounded.
constexpr int64_t kRoundedBytes = 512 * kKiB;
// Enough that threads finish together, and few enough that each reads long runs of weights.
constexpr int64_t kTasksPerThread = 4;

struct Range {
  int64_t begin;
  int64_t end;
  int64_t size() const { return end - begin; }
};

// Piece `index` of `pieces` nearly equal ones, in whole units.
Range PieceOf(int64_t size, int64_t unit, int64_t index, int64_t pieces) {
  const int64_t units = DivideUp(size, unit);
  return {std::min(size, units * index / pieces * unit),
          std::min(size, units * (index + 1) / pieces * unit)};
}

// Null if the inputs are to be read where they are.
const RoundedGemm* RoundedGemmFor(const Simd& simd, const Weight& weight) {
  const RoundedGemm* gemm = nullptr;
  switch (weight.kernel) {
    case WeightKernel::kMxfp4:
    case WeightKernel::kMxfp4Csf:
      gemm = simd.mxfp4;
      break;
    case WeightKernel::kNvfp4:
      gemm = simd.nvfp4;
      break;
    case WeightKernel::kFp8:
      if (weight.format.block_cols % quant::kMxGroup == 0) gemm = simd.fp8;
      break;
    case WeightKernel::kPlain:
    case WeightKernel::kExl3:
    case WeightKernel::kGeneral:
      break;
  }
  return gemm != nullptr && gemm->BytesFor(weight.cols) <= kRoundedBytes ? gemm : nullptr;
}

int64_t RowsThatFit(const Simd& simd, const Weight& weight) {
  const int64_t cols = RoundUp(std::max<int64_t>(1, weight.cols), quant::kMxGroup);
  if (const RoundedGemm* gemm = RoundedGemmFor(simd, weight))
    return std::min(kBlockRows, kRoundedBytes / gemm->BytesFor(cols));
  // Packed weights are unpacked once for each block, and take the inputs a stretch at a time.
  if (weight.kernel != WeightKernel::kPlain) return kBlockRows;
  return std::clamp<int64_t>(kCachedRowBytes / (cols * 4), 12, kBlockRows);
}

// Some input rows against up to kBlockOutputs outputs.
class Block {
 public:
  // Calls body(block) until `rows` x `outputs` is covered. input(r) points to row r's inputs.
  // `height` is at most the RowsThatFit of each weight that will be used.
  template <class Input, class Body>
  static void ForEach(Range rows, Range outputs, int64_t height, const Input& input,
                      const Body& body) {
    const int64_t bands = DivideUp(rows.size(), height);
    Block block;
    for (int64_t band = 0; band < bands; ++band) {
      const Range piece = PieceOf(rows.size(), 1, band, bands);
      block.rows = {rows.begin + piece.begin, rows.begin + piece.end};
      for (int64_t r = 0; r < piece.size(); ++r) block.inputs_[r] = input(block.rows.begin + r);
      block.rounded_for_ = nullptr;
      for (int64_t n = outputs.begin; n < outputs.end; n += kBlockOutputs) {
        block.outputs = {n, std::min(outputs.end, n + kBlockOutputs)};
        body(block);
      }
    }
  }

  struct Result {
    int64_t first_row;
    alignas(64) std::array<float, kBlockRows * kBlockOutputs> values;
    const float* Row(int64_t row) const { return &values[(row - first_row) * kBlockOutputs]; }
  };

  Result Times(const Simd& simd, const Weight& weight) const {
    return Times(simd, weight, {0, weight.cols});
  }

  // Adds each cell's dot products to the fixed-point sums. target(r) gives row r's factor and its
  // sums.
  template <class Target>
  void AddCells(const Simd& simd, const Weight& weight, int64_t cell, const Target& target) const {
    for (int64_t first = 0; first < weight.cols; first += cell) {
      const Result result = Times(simd, weight, {first, std::min(weight.cols, first + cell)});
      for (int64_t r = rows.begin; r < rows.end; ++r) {
        const auto [factor, sums] = target(r);
        if (simd.add_fixed(factor, result.Row(r), outputs.size(), sums + outputs.begin)) continue;
        std::atomic_ref(sums[weight.rows]).store(1, std::memory_order_relaxed);
      }
    }
  }

  Range rows;
  Range outputs;

 private:
  Result Times(const Simd& simd, const Weight& weight, Range inputs) const {
    Result result;
    result.first_row = rows.begin;
    std::array<const float*, kBlockRows> x;
    for (int64_t r = 0; r < rows.size(); ++r) x[r] = inputs_[r] + inputs.begin;
    float* const sums = result.values.data();
    const auto packed = [&] {
      return WithInputs(PackedPanelsOf(weight, outputs.begin, outputs.size()), inputs.begin,
                        inputs.size());
    };
    if (const RoundedGemm* gemm = RoundedGemmFor(simd, weight)) {
      if (std::exchange(rounded_for_, gemm) != gemm)
        gemm->round(inputs_.data(), rows.size(), weight.cols, rounded_.data());
      gemm->multiply(&rounded_[rows.size() * gemm->BytesFor(inputs.begin)], rows.size(), packed(),
                     sums);
      return result;
    }
    switch (weight.kernel) {
      case WeightKernel::kPlain: {
        Panels panels =
            PanelsOf(weight.data, weight.format.dtype, weight.cols, outputs.begin, outputs.size());
        panels.data += inputs.begin * panels.pitch;
        panels.size_k = inputs.size();
        simd.multiply(x.data(), rows.size(), panels, sums);
        break;
      }
      case WeightKernel::kFp8:
        simd.multiply_fp8(x.data(), rows.size(), packed(), sums);
        break;
      case WeightKernel::kMxfp4:
      case WeightKernel::kMxfp4Csf:
      case WeightKernel::kNvfp4:
        simd.multiply_fp4(x.data(), rows.size(), packed(), sums);
        break;
      case WeightKernel::kExl3:
        simd.multiply_trellis(x.data(), rows.size(), packed(), sums);
        break;
      case WeightKernel::kGeneral:
        MultiplyGeneral(simd, x.data(), rows.size(), weight,
                        {outputs.begin, outputs.size(), inputs.begin, inputs.size()}, sums);
        break;
    }
    return result;
  }

  std::array<const float*, kBlockRows> inputs_;
  // Made on first use, and kept for the band's other outputs and weights.
  mutable const RoundedGemm* rounded_for_ = nullptr;
  alignas(64) mutable std::array<std::byte, kRoundedBytes> rounded_;
};

// Into how many pieces to cut `outputs`, given that `jobs` such cuts will run side by side.
int64_t PiecesFor(const ThreadPool& pool, int64_t outputs, int64_t jobs = 1) {
  const int64_t wanted = pool.threads() == 1 ? 1 : DivideUp(pool.threads() * kTasksPerThread, jobs);
  return std::min(wanted, DivideUp(outputs, kBlockOutputs));
}

Range AssignmentsOf(const Routing& routing, int64_t expert) {
  return {routing.offsets[expert], routing.offsets[expert + 1]};
}

void Linear(CpuBackend& cpu, Matrix<const float> x, const Weight& weight,
            DeviceSpan<const float> bias, float scale, Matrix<float> y) {
  const int64_t pieces = PiecesFor(cpu.pool(), y.cols);
  cpu.pool().For(pieces, [&](int64_t piece) {
    Block::ForEach(
        {0, y.rows}, PieceOf(y.cols, kBlockOutputs, piece, pieces), RowsThatFit(cpu.simd(), weight),
        [&](int64_t r) { return x.Row(r); },
        [&](const Block& block) {
          const auto result = block.Times(cpu.simd(), weight);
          const auto [first, end] = block.outputs;
          for (int64_t r = block.rows.begin; r < block.rows.end; ++r) {
            float* out = y.Row(r) + first;
            if (bias.size > 0) {
              cpu.simd().combine(scale, result.Row(r), 1, &bias[r * y.cols % bias.size + first],
                                 end - first, out);
            } else {
              cpu.simd().scale(scale, result.Row(r), end - first, out);
            }
          }
        });
  });
}

void GroupedLinear(CpuBackend& cpu, Matrix<const float> x, const LinearGroups& table,
                   Matrix<float> y) {
  const DeviceSpan<const LinearGroup> groups = table.blocks;
  if (groups.size == 0) return;
  const int64_t pieces = std::max<int64_t>(1, PiecesFor(cpu.pool(), y.cols, groups.size));
  cpu.pool().For(groups.size * pieces, [&](int64_t task) {
    const LinearGroup& group = groups[task / pieces];
    const Weight& weight = group.weight;
    const auto input = [&](int64_t r) { return x.Row(r) + group.first_input; };
    const auto output = [&](int64_t r) { return y.Row(r) + group.first_output; };
    Block::ForEach({0, y.rows}, PieceOf(weight.rows, kBlockOutputs, task % pieces, pieces),
                   RowsThatFit(cpu.simd(), weight), input, [&](const Block& block) {
                     const auto result = block.Times(cpu.simd(), weight);
                     for (int64_t r = block.rows.begin; r < block.rows.end; ++r) {
                       std::copy_n(result.Row(r), block.outputs.size(),
                                   output(r) + block.outputs.begin);
                     }
                   });
    for (int64_t r = 0; task % pieces == 0 && r < y.rows; ++r) {
      std::copy_n(input(r) + weight.cols, group.carried, output(r) + weight.rows);
    }
  });
}

void ExpertsUp(CpuBackend& cpu, Matrix<const float> x, const Routing& routing,
               const ExpertTable& experts, Glu glu, Matrix<float> hidden) {
  // Tasks go by assignment, and the first of each expert does that expert's work, so an expert
  // without tokens costs nothing.
  const int64_t busy = std::clamp<int64_t>(routing.assignments.size, 1, experts.size);
  const bool by_assignment = routing.assignments.size < experts.size;
  const int64_t pieces = PiecesFor(cpu.pool(), hidden.cols, DivideUp(busy, 2));
  cpu.pool().For(std::min(routing.assignments.size, experts.size) * pieces, [&](int64_t task) {
    const int64_t job = task / pieces;
    const int64_t e = by_assignment ? routing.assignments[job].expert : job;
    if (by_assignment && routing.offsets[e] != job) return;
    const Expert& expert = experts[e];
    const int64_t height =
        std::min(RowsThatFit(cpu.simd(), expert.gate), RowsThatFit(cpu.simd(), expert.up));
    Block::ForEach(
        AssignmentsOf(routing, e), PieceOf(expert.gate.rows, kBlockOutputs, task % pieces, pieces),
        height, [&](int64_t p) { return x.Row(routing.assignments[p].row); },
        [&](const Block& block) {
          const auto gate = block.Times(cpu.simd(), expert.gate);
          const auto up = block.Times(cpu.simd(), expert.up);
          for (int64_t p = block.rows.begin; p < block.rows.end; ++p) {
            cpu.simd().glu(gate.Row(p), up.Row(p), glu, block.outputs.size(),
                           hidden.Row(p) + block.outputs.begin);
          }
        });
  });
}

void ExpertsDown(CpuBackend& cpu, Matrix<const float> hidden, const Routing& routing,
                 const ExpertTable& experts, Matrix<float> y) {
  const int64_t pieces = PiecesFor(cpu.pool(), y.cols);
  cpu.pool().For(pieces, [&](int64_t piece) {
    const Range outputs = PieceOf(y.cols, kBlockOutputs, piece, pieces);
    for (int64_t r = 0; r < y.rows; ++r) std::fill_n(y.Row(r) + outputs.begin, outputs.size(), 0);
    for (int64_t e = 0; e < experts.size; ++e) {
      const Weight& down = experts[e].down;
      if (down.cols == 0 || AssignmentsOf(routing, e).size() == 0) continue;
      Block::ForEach(
          AssignmentsOf(routing, e), outputs, RowsThatFit(cpu.simd(), down),
          [&](int64_t p) { return hidden.Row(p); },
          [&](const Block& block) {
            // A prompt's sums have left the cache since the last expert added to them.
            for (int64_t p = block.rows.begin; p < block.rows.end; ++p) {
              for (int64_t n = block.outputs.begin; n < block.outputs.end; n += kPanelRows)
                __builtin_prefetch(y.Row(routing.assignments[p].row) + n, 1, 2);
            }
            const auto result = block.Times(cpu.simd(), down);
            for (int64_t p = block.rows.begin; p < block.rows.end; ++p) {
              const Routing::Assignment& assignment = routing.assignments[p];
              float* sum = y.Row(assignment.row) + block.outputs.begin;
              cpu.simd().combine(assignment.weight, result.Row(p), 1, sum, block.outputs.size(),
                                 sum);
            }
          });
    }
  });
}

void LinearCells(CpuBackend& cpu, Matrix<const float> x, const Weight& weight, int64_t cell,
                 Matrix<int64_t> sums) {
  cpu.Zero(sums.Flat());
  const int64_t pieces = PiecesFor(cpu.pool(), weight.rows);
  cpu.pool().For(pieces, [&](int64_t piece) {
    Block::ForEach(
        {0, sums.rows}, PieceOf(weight.rows, kBlockOutputs, piece, pieces),
        RowsThatFit(cpu.simd(), weight), [&](int64_t r) { return x.Row(r); },
        [&](const Block& block) {
          block.AddCells(cpu.simd(), weight, cell,
                         [&](int64_t r) { return std::pair(1.0F, sums.Row(r)); });
        });
  });
}

void ExpertsDownCells(CpuBackend& cpu, Matrix<const float> hidden, const Routing& routing,
                      const ExpertTable& experts, Matrix<int64_t> sums) {
  cpu.Zero(sums.Flat());
  const auto target = [&](int64_t p) {
    return std::pair(routing.assignments[p].weight, sums.Row(routing.assignments[p].row));
  };
  const int64_t pieces = PiecesFor(cpu.pool(), sums.cols - 1);
  cpu.pool().For(pieces, [&](int64_t piece) {
    for (int64_t e = 0; e < experts.size; ++e) {
      const Weight& down = experts[e].down;
      if (AssignmentsOf(routing, e).size() == 0) continue;
      Block::ForEach(
          AssignmentsOf(routing, e), PieceOf(sums.cols - 1, kBlockOutputs, piece, pieces),
          RowsThatFit(cpu.simd(), down), [&](int64_t p) { return hidden.Row(p); },
          [&](const Block& block) { block.AddCells(cpu.simd(), down, kExpertCell, target); });
    }
  });
}

}  // namespace

void BindGemm(CpuBackend& cpu) {
  cpu.Linear.Bind(Linear, cpu);
  cpu.GroupedLinear.Bind(GroupedLinear, cpu);
  cpu.ExpertsUp.Bind(ExpertsUp, cpu);
  cpu.ExpertsDown.Bind(ExpertsDown, cpu);
  cpu.LinearCells.Bind(LinearCells, cpu);
  cpu.ExpertsDownCells.Bind(ExpertsDownCells, cpu);
}

}  // namespace ringlet::kernels
