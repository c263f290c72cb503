#include <algorithm>
#include <cmath>

#include "kernels/ops/rules/activations.h"
#include "kernels/ops/rules/fixed_sums.h"
#include "kernels/reference/reference_backend.h"

namespace ringlet::kernels {
namespace {

using Piece = ReferenceBackend::Piece;

std::vector<Piece>& PiecesOf(const Weight& weight) {
  return *reinterpret_cast<std::vector<Piece>*>(weight.data);
}

// Calls add(row, output, dot) with what each piece gives for each of `rows` inputs.
template <class Input, class Add>
void Multiply(int64_t rows, const Input& input, const Weight& weight, const Add& add) {
  if (rows == 0 || weight.data == nullptr) return;
  for (const auto& [first_row, first_col, matrix] : PiecesOf(weight)) {
    const std::vector<float> values = quant::Unpack(matrix);
    for (int64_t r = 0; r < rows; ++r) {
      const float* x = input(r) + first_col;
      for (int64_t n = 0; n < matrix.rows; ++n) {
        double sum = 0;
        for (int64_t k = 0; k < matrix.cols; ++k) sum += double{x[k]} * values[n * matrix.cols + k];
        add(r, first_row + n, sum);
      }
    }
  }
}

// [rows, weight.rows].
template <class Input>
std::vector<double> Times(int64_t rows, const Input& input, const Weight& weight) {
  std::vector<double> y(rows * weight.rows);
  Multiply(rows, input, weight,
           [&](int64_t r, int64_t n, double dot) { y[r * weight.rows + n] += dot; });
  return y;
}

// Adds factor * x * weight^T to a row of fixed-point sums, a cell of the inputs at a time.
void AddCells(const float* x, const Weight& weight, int64_t cell, float factor, int64_t* sums) {
  for (int64_t first = 0; first < weight.cols; first += cell) {
    std::vector<float> only_cell(weight.cols);
    std::copy_n(x + first, std::min(cell, weight.cols - first), only_cell.begin() + first);
    const std::vector<double> dots = Times(1, [&](int64_t) { return only_cell.data(); }, weight);
    for (int64_t n = 0; n < weight.rows; ++n) {
      const auto term = static_cast<float>(factor * dots[n]);
      FitsFixed(term) ? sums[n] += ToFixed(term) : sums[weight.rows] = 1;
    }
  }
}

void Embed(ReferenceBackend& host, const Weight& table, Extent<Vocabulary> tokens,
           DeviceSpan<const TokenRow> rows, Matrix<float> y) {
  host.Zero(y.Flat());
  for (const Piece& piece : PiecesOf(table)) {
    const std::vector<float> values = quant::Unpack(piece.matrix);
    for (int64_t r = 0; r < y.rows; ++r) {
      const int64_t row = rows[r].token - tokens.begin - piece.first_row;
      if (row < 0 || row >= piece.matrix.rows) continue;
      std::copy_n(values.data() + row * y.cols, y.cols, y.Row(r));
    }
  }
}

void Linear(ReferenceBackend&, Matrix<const float> x, const Weight& weight,
            DeviceSpan<const float> bias, float scale, Matrix<float> y) {
  const std::vector<double> dots = Times(y.rows, [&](int64_t r) { return x.Row(r); }, weight);
  for (int64_t i = 0; i < std::ssize(dots); ++i) {
    y.data[i] = static_cast<float>(scale * dots[i] + (bias.size > 0 ? bias[i % bias.size] : 0));
  }
}

void GroupedLinear(ReferenceBackend&, Matrix<const float> x, const LinearGroups& table,
                   Matrix<float> y) {
  for (const LinearGroup& group : std::span(table.blocks.data, table.blocks.size)) {
    const Weight& weight = group.weight;
    const auto input = [&](int64_t r) { return x.Row(r) + group.first_input; };
    const std::vector<double> dots = Times(y.rows, input, weight);
    for (int64_t r = 0; r < y.rows; ++r) {
      float* output =
          std::copy_n(dots.begin() + r * weight.rows, weight.rows, y.Row(r) + group.first_output);
      std::copy_n(input(r) + weight.cols, group.carried, output);
    }
  }
}

void ExpertsUp(ReferenceBackend&, Matrix<const float> x, const Routing& routing,
               const ExpertTable& experts, Glu glu, Matrix<float> hidden) {
  for (int64_t e = 0; e < experts.size; ++e) {
    const int64_t first = routing.offsets[e];
    const int64_t assignments = routing.offsets[e + 1] - first;
    const auto input = [&](int64_t p) { return x.Row(routing.assignments[first + p].row); };
    const std::vector<double> gates = Times(assignments, input, experts[e].gate);
    const std::vector<double> ups = Times(assignments, input, experts[e].up);
    const int64_t channels = experts[e].gate.rows;
    for (int64_t i = 0; i < assignments * channels; ++i) {
      hidden.Row(first + i / channels)[i % channels] =
          static_cast<float>(GateFactor(glu, gates[i]) * UpFactor(glu, ups[i]));
    }
  }
}

void ExpertsDown(ReferenceBackend& host, Matrix<const float> hidden, const Routing& routing,
                 const ExpertTable& experts, Matrix<float> y) {
  host.Zero(y.Flat());
  for (int64_t e = 0; e < experts.size; ++e) {
    const int64_t first = routing.offsets[e];
    Multiply(
        routing.offsets[e + 1] - first, [&](int64_t p) { return hidden.Row(first + p); },
        experts[e].down,
        [&](int64_t p, int64_t n, double dot) {
          const Routing::Assignment& assignment = routing.assignments[first + p];
          y.Row(assignment.row)[n] += static_cast<float>(assignment.weight * dot);
        });
  }
}

void LinearCells(ReferenceBackend& host, Matrix<const float> x, const Weight& weight, int64_t cell,
                 Matrix<int64_t> sums) {
  host.Zero(sums.Flat());
  for (int64_t r = 0; r < sums.rows; ++r) AddCells(x.Row(r), weight, cell, 1, sums.Row(r));
}

void ExpertsDownCells(ReferenceBackend& host, Matrix<const float> hidden, const Routing& routing,
                      const ExpertTable& experts, Matrix<int64_t> sums) {
  host.Zero(sums.Flat());
  for (int64_t p = 0; p < routing.assignments.size; ++p) {
    const Routing::Assignment& assignment = routing.assignments[p];
    AddCells(hidden.Row(p), experts[assignment.expert].down, kExpertCell, assignment.weight,
             sums.Row(assignment.row));
  }
}

}  // namespace

Weight ReferenceBackend::AllocateWeightFor(WeightKernel, const quant::WeightFormat& format,
                                           int64_t rows, int64_t cols) {
  return {format, rows, cols, reinterpret_cast<std::byte*>(&weights_.emplace_back()),
          WeightKernel::kGeneral};
}

void ReferenceBackend::WritePiece(const Weight& weight, int64_t first_row, int64_t first_col,
                                  const quant::PackedMatrix& piece) {
  const std::lock_guard lock(writing_);
  quant::PackedMatrix copy = piece;
  for (const auto member : quant::kPlanes) {
    quant::Plane* plane = &(copy.*member);
    std::byte* bytes = AllocateBytes(plane->rows * plane->row_bytes);
    for (int64_t r = 0; r < plane->rows; ++r) {
      std::copy_n(plane->Row(r), plane->row_bytes, bytes + r * plane->row_bytes);
    }
    *plane = {bytes, plane->rows, plane->row_bytes, plane->row_bytes};
  }
  // In order, so that the sums do not depend on which thread came first.
  std::vector<Piece>& pieces = PiecesOf(weight);
  pieces.insert(std::ranges::upper_bound(pieces, first_col, {}, &Piece::first_col),
                {first_row, first_col, copy});
}

void BindGemm(ReferenceBackend& host) {
  host.Embed.Bind(Embed, host);
  host.Linear.Bind(Linear, host);
  host.GroupedLinear.Bind(GroupedLinear, host);
  host.ExpertsUp.Bind(ExpertsUp, host);
  host.ExpertsDown.Bind(ExpertsDown, host);
  host.LinearCells.Bind(LinearCells, host);
  host.ExpertsDownCells.Bind(ExpertsDownCells, host);
}

}  // namespace ringlet::kernels
